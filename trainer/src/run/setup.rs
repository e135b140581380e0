//! A run's parts before it starts.

use serde_json::Value;

use super::Split;
use super::splits::watched;
use crate::state::holds_run;
use crate::{Error, Hook, Metadata, OptimizerSettings, Result, RunFolder, Settings};

/// What [`Trainer`](crate::Trainer)'s methods have gathered.
pub(crate) struct Setup<'a, T: ?Sized> {
    pub settings: Settings,
    pub folder: RunFolder,
    pub splits: Vec<Split<'a, T>>,
    pub hooks: Vec<Box<dyn Hook + 'a>>,
    pub config: Option<Value>,
    pub metadata: Metadata,
}

impl<T: ?Sized> Setup<'_, T> {
    /// Whether these parts can be trained, as far as that shows without the model and the data.
    pub fn check(&self, optimizer: &OptimizerSettings) -> Result<()> {
        let Self { settings, folder, splits, .. } = self;
        if folder.only_evaluates && folder.ranks().writes_run() && holds_run(folder.path()) {
            return Err(Error::Occupied(folder.path().to_owned()));
        }
        let mut problems = [settings.problems(), optimizer.problems()].concat();
        let watches = settings.early_stopping.is_some() || settings.best_metric.is_some();
        if watches && watched(splits).is_none() {
            problems.push("`early_stopping` and `best_metric` need a validation split".into());
        }
        Error::unless_empty(problems)?;
        match watched(splits).zip(settings.best_metric.as_ref()) {
            Some((split, metric)) => split.check_reports(metric),
            None => Ok(()),
        }
    }
}
