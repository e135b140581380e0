//! Choosing elements by index, and the indices of the largest ones.

use std::cmp::Ordering;

use super::reduce::Axis;
use crate::ops::Check;
use crate::{Error, Result, Span, SpanMut};

/// The longest axis that can be indexed: up to here, an `f32` holds every whole number.
pub const MAX_INDEX: usize = 1 << 24;

/// The geometry of a [`Gather`] and its gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GatherShape {
    /// The axis that is chosen from.
    pub axis: Axis,
    /// Its size in the result.
    pub count: usize,
    /// Whether one index chooses all `inner` elements, rather than one.
    pub whole_rows: bool,
}

impl GatherShape {
    /// The elements that one index chooses.
    pub(crate) fn row(&self) -> usize {
        if self.whole_rows { self.axis.inner } else { 1 }
    }

    /// Checks the indices' size, and returns those of the whole and of the chosen elements.
    fn check(&self, check: &Check, indices: Span) -> Result<[usize; 2]> {
        let (Axis { outer, len, inner }, count) = (self.axis, self.count);
        let lens = [check.elements(&[outer, len, inner])?, check.elements(&[outer, count, inner])?];
        check.that(len <= MAX_INDEX, || format!("an axis of {len} is too long to index"))?;
        check.f32("indices", indices, if self.whole_rows { outer * count } else { lens[1] })?;
        Ok(lens)
    }

    /// Refuses a value that is no index of the axis.
    pub(crate) fn check_index(&self, index: f64) -> Result<()> {
        if (0.0..self.axis.len as f64).contains(&index) && index.fract() == 0.0 {
            return Ok(());
        }
        let reason = format!("{index} is no index of an axis of {}", self.axis.len);
        Err(Error::Invalid { operation: "gather", reason })
    }

    /// Where in the whole each chosen element lies.
    fn places(&self, indices: Span) -> Result<Vec<usize>> {
        let (Axis { outer, len, inner }, indices) = (self.axis, indices.to_f64()?);
        indices.iter().try_for_each(|&index| self.check_index(index))?;
        let place = |at: usize| {
            (at / (self.count * inner) * len + indices[at / self.row()] as usize) * inner
                + at % inner
        };
        Ok((0..outer * self.count * inner).map(place).collect())
    }
}

/// `output[o, i, j] = input[o, indices[o, i, j], j]`.
///
/// A value that is no index is an error. A GPU does not wait to find that out, and gives NaN.
#[derive(Debug)]
pub struct Gather<'a> {
    /// The geometry.
    pub shape: GatherShape,
    /// What is chosen from.
    pub input: Span<'a>,
    /// `f32` indices.
    pub indices: Span<'a>,
    /// The result.
    pub output: SpanMut<'a>,
}

impl Gather<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let [whole, chosen] = self.shape.check(check, self.indices)?;
        check.floats("input", self.input, whole)?;
        check.floats("output", &self.output, chosen)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (input, places) = (self.input.to_f64()?, self.shape.places(self.indices)?);
        self.output.store_f64(&Vec::from_iter(places.into_iter().map(|at| input[at])), false)
    }
}

/// The gradient of a [`Gather`]: zeros, to which each value is added at its index, in order.
#[derive(Debug)]
pub struct ScatterAdd<'a> {
    /// The gather's geometry.
    pub shape: GatherShape,
    /// As many values as the gather's result has.
    pub input: Span<'a>,
    /// The gather's indices.
    pub indices: Span<'a>,
    /// As many values as the gather chose from.
    pub output: SpanMut<'a>,
}

impl ScatterAdd<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let [whole, chosen] = self.shape.check(check, self.indices)?;
        check.floats("input", self.input, chosen)?;
        check.floats("output", &self.output, whole)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let mut output = vec![0.0; self.output.len()];
        for (at, value) in self.shape.places(self.indices)?.into_iter().zip(self.input.to_f64()?) {
            output[at] += value;
        }
        self.output.store_f64(&output, false)
    }
}

/// The indices of each row's largest values, best first. NaN comes first, as in PyTorch, and of
/// equal values the earlier one.
#[derive(Debug)]
pub struct TopK<'a> {
    /// The number of rows.
    pub rows: usize,
    /// The length of a row.
    pub len: usize,
    /// How many to choose, at most `len`.
    pub count: usize,
    /// The rows.
    pub input: Span<'a>,
    /// `count` indices for each row, as `f32`.
    pub indices: SpanMut<'a>,
}

impl TopK<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let Self { rows, len, count, .. } = *self;
        check
            .that(count <= len && len <= MAX_INDEX, || format!("cannot choose {count} of {len}"))?;
        check.floats("input", self.input, check.elements(&[rows, len])?)?;
        check.f32("indices", &self.indices, rows * count)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let mut indices = Vec::new();
        for row in self.input.to_f64()?.chunks(self.len.max(1)) {
            let mut order = Vec::from_iter(0..row.len());
            order.sort_by(|&a, &b| {
                let by_value = row[b].partial_cmp(&row[a]).unwrap_or(Ordering::Equal);
                row[b].is_nan().cmp(&row[a].is_nan()).then(by_value)
            });
            indices.extend(order[..self.count].iter().map(|&index| index as f64));
        }
        self.indices.store_f64(&indices, false)
    }
}
