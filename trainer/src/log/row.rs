//! The figures of one step or one evaluation.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Metrics;

/// One line of `metrics.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// The optimiser steps taken.
    pub step: u64,
    /// The epoch of the latest step, from 0.
    pub epoch: u64,
    /// `train`, or the name of an evaluated split.
    pub split: String,
    /// The figures. One that is not finite is written as `null`.
    #[serde(flatten, deserialize_with = "null_as_nan")]
    pub values: Metrics,
}

impl Row {
    /// A figure that has the name of a field is renamed, or the line could not be read again.
    pub(crate) fn new(step: u64, epoch: u64, split: &str, values: Metrics) -> Self {
        let values = without_names(values, &["step", "epoch", "split"]);
        Self { step, epoch, split: split.to_owned(), values }
    }
}

/// Puts `task_` before the names of those figures that are `taken`.
pub(super) fn without_names(figures: Metrics, taken: &[&str]) -> Metrics {
    let free = |name: String| if taken.contains(&&*name) { format!("task_{name}") } else { name };
    figures.into_iter().map(|(name, value)| (free(name), value)).collect()
}

fn null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Metrics, D::Error> {
    let values = IndexMap::<String, Option<f64>>::deserialize(deserializer)?;
    Ok(values.into_iter().map(|(name, value)| (name, value.unwrap_or(f64::NAN))).collect())
}
