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

fn null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Metrics, D::Error> {
    let values = IndexMap::<String, Option<f64>>::deserialize(deserializer)?;
    Ok(values.into_iter().map(|(name, value)| (name, value.unwrap_or(f64::NAN))).collect())
}
