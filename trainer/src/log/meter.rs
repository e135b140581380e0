//! Running figures.

use std::collections::VecDeque;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Meters by name, in the order in which they were first recorded.
pub type Meters = IndexMap<String, Meter>;

/// The latest value of a series, its average weighted by count, and that of a recent window.
///
/// ```
/// let mut meter = railkit_trainer::Meter::new(2);
/// meter.update(8.0, 2.0);
/// meter.update(1.0, 1.0);
/// meter.update(3.0, 1.0);
/// assert_eq!((meter.value(), meter.average(), meter.window_average()), (3.0, 5.0, 2.0));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    sum: f64,
    count: f64,
    window: usize,
    /// Pairs of value and count, oldest first.
    recent: VecDeque<(f64, f64)>,
}

impl Meter {
    /// An empty meter whose window holds `window` values. Its figures are NaN until it has one.
    pub fn new(window: usize) -> Self {
        Self { sum: 0.0, count: 0.0, window: window.max(1), recent: VecDeque::new() }
    }

    /// Adds `value`, the mean of `count` samples. A value that is not finite is left out, since it
    /// would hide all the others for good.
    pub fn update(&mut self, value: f64, count: f64) {
        if !(value * count).is_finite() {
            return;
        }
        self.sum += value * count;
        self.count += count;
        if self.recent.len() >= self.window {
            self.recent.pop_front();
        }
        self.recent.push_back((value, count));
    }

    /// The latest value.
    pub fn value(&self) -> f64 {
        self.recent.back().map_or(f64::NAN, |&(value, _)| value)
    }

    /// The average since the last [`reset`](Self::reset).
    pub fn average(&self) -> f64 {
        self.sum / self.count
    }

    /// The average of the window.
    pub fn window_average(&self) -> f64 {
        let sum: f64 = self.recent.iter().map(|(value, count)| value * count).sum();
        sum / self.recent.iter().map(|(_, count)| count).sum::<f64>()
    }

    /// Starts a new average. The window stays.
    pub fn reset(&mut self) {
        (self.sum, self.count) = (0.0, 0.0);
    }
}
