//! The figures of one step or one evaluation.

/// The figures of one step or one evaluation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// `train`, or the name of an evaluated split.
    pub split: String,
    /// The optimiser steps taken.
    pub step: u64,
    /// The figures by name, in the order in which they are shown.
    pub values: Vec<(String, f64)>,
}

impl Row {
    /// The figures of `split` at `step`.
    pub fn new(
        split: impl Into<String>,
        step: u64,
        values: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Self {
        let values = values.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { split: split.into(), step, values }
    }
}
