//! Scoring a model on a split.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::gather::gather;
use crate::{BoxError, Collective, Result};

/// Named results in the order in which they are shown. Unless the settings name another, the
/// first decides which model is best.
pub type Metrics = IndexMap<String, f64>;

/// Text that is stored in a weights file, by key.
pub type Metadata = BTreeMap<String, String>;

/// Scores a task of type `T` on one split. A closure of the same signature is an evaluator.
pub trait Evaluator<T: ?Sized> {
    /// Runs on every rank, with the averaged weights in place if the run keeps any. Each rank
    /// predicts its shard and calls [`Evaluation::gather`]; rank 0's result counts.
    fn evaluate(&mut self, task: &mut T, evaluation: &Evaluation<'_>) -> Result<Metrics, BoxError>;

    /// The names that `evaluate` will return, if they are known. With them, a misspelt
    /// `best_metric` is refused before the first step instead of after the first epoch.
    fn metric_names(&self) -> Option<Vec<String>> {
        None
    }

    /// A short text that changes when its data or its way of scoring does. A resumed run then
    /// scores its best weights again, so that they are compared fairly with later ones.
    fn fingerprint(&self) -> String {
        String::new()
    }

    /// What the latest evaluation found out about the weights, such as the threshold that suits
    /// them. That of the first validation split is stored with those weights.
    fn metadata(&self) -> Metadata {
        Metadata::new()
    }

    /// Follows an evaluation whose weights are the run's result so far. Predictions that are
    /// written here always belong to `model_best.safetensors`.
    fn keep(&mut self, _evaluation: &Evaluation<'_>) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<T: ?Sized, F> Evaluator<T> for F
where
    F: FnMut(&mut T, &Evaluation<'_>) -> Result<Metrics, BoxError>,
{
    fn evaluate(&mut self, task: &mut T, evaluation: &Evaluation<'_>) -> Result<Metrics, BoxError> {
        self(task, evaluation)
    }
}

/// The split, epoch and step that are being evaluated.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Evaluation<'a> {
    /// The name under which the evaluator was added.
    pub split: &'a str,
    /// Whether this is a test split, scored once on the best weights.
    pub is_test: bool,
    /// The epoch that has just ended, from 0.
    pub epoch: u64,
    /// The optimiser steps taken.
    pub step: u64,
    /// The run folder on rank 0, for files such as predictions; `None` on the other ranks.
    pub folder: Option<&'a Path>,
    /// The ranks of the job.
    pub collective: &'a dyn Collective,
}

impl Evaluation<'_> {
    /// Every rank's items, in the order of the ranks. They travel as JSON, which has no NaN.
    pub fn gather<I: Serialize + DeserializeOwned>(&self, items: Vec<I>) -> Result<Vec<I>> {
        if self.collective.ranks().world_size == 1 {
            return Ok(items);
        }
        Ok(gather(self.collective, &items)?.into_iter().flatten().collect())
    }
}
