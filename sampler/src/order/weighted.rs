//! Draws with replacement, in proportion to weights.

use std::collections::BTreeMap;

use crate::Error;

/// PaddleDetection's class-aware weights: over a sample's distinct classes, the sum of
/// 1 / (samples with that class), scaled to a total of 1. A sample without classes gets 0.
pub fn class_aware_weights<C: Ord + Copy>(
    classes: impl IntoIterator<Item = Vec<C>>,
) -> Result<Vec<f64>, Error> {
    let mut samples: Vec<Vec<C>> = classes.into_iter().collect();
    let mut counts = BTreeMap::new();
    for classes in &mut samples {
        classes.sort_unstable();
        classes.dedup();
        for &class in classes.iter() {
            *counts.entry(class).or_insert(0.0) += 1.0;
        }
    }
    if counts.is_empty() {
        return Err(Error::NoClasses);
    }
    // The shares of each class add up to 1.
    let total = counts.len() as f64;
    let weight = |classes: &Vec<C>| classes.iter().map(|c| 1.0 / counts[c]).sum::<f64>() / total;
    Ok(samples.iter().map(weight).collect())
}

pub(super) fn check(weights: impl IntoIterator<Item = f64>) -> Result<(), Error> {
    let mut total = 0.0;
    for (index, value) in weights.into_iter().enumerate() {
        if !value.is_finite() || value < 0.0 {
            return Err(Error::Weight { index, value });
        }
        total += value;
    }
    if total > 0.0 && f64::is_finite(total) { Ok(()) } else { Err(Error::WeightTotal { total }) }
}

#[derive(Debug)]
pub(super) struct Weights {
    /// Sample `i` owns `bounds[i]..bounds[i + 1]`.
    bounds: Vec<f64>,
}

impl Weights {
    pub(super) fn new(weights: &[f64]) -> Result<Self, Error> {
        check(weights.iter().copied())?;
        let sums = weights.iter().scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        Ok(Self { bounds: std::iter::once(0.0).chain(sums).collect() })
    }

    pub(super) fn draw(&self, unit: f64) -> usize {
        self.owner(unit * self.total())
    }

    /// A draw among all but `sample`, if any other has weight.
    pub(super) fn draw_other(&self, sample: usize, unit: f64) -> Option<usize> {
        let (start, end) = (self.bounds[sample], self.bounds[sample + 1]);
        let after = self.total() - end;
        let point = unit * (start + after);
        if after > 0.0 && point >= start {
            Some(self.owner(end + (point - start)))
        } else {
            (start > 0.0).then(|| self.owner(point.min(start.next_down())))
        }
    }

    fn total(&self) -> f64 {
        self.bounds[self.bounds.len() - 1]
    }

    fn owner(&self, point: f64) -> usize {
        // Rounding can put a point on the total, which nobody owns.
        let point = point.min(self.total().next_down());
        self.bounds.partition_point(|&bound| bound <= point) - 1
    }
}
