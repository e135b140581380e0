//! From what a user names to the weights files of an ensemble.

use std::path::{Path, PathBuf};

use railkit_checkpoint::{Checkpoint, Mode, find_models, folds, latest_run};
use railkit_components::weights::CONFIG;
use railkit_hub::text::shown;
use serde_json::Value;

use crate::error::{Error, Result};

/// Which models to take from a run, or from a folder of `foldN` runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Unset, a run gives its best model, or its last if it was never evaluated, or else its newest checkpoint.
    pub mode: Option<Mode>,
    /// The most models of each run. Unset, that is all that `mode` finds, or one if `mode` is unset too.
    pub num_models: Option<usize>,
    /// The folds to use; empty for all.
    pub folds: Vec<u32>,
}

impl Selection {
    /// The weights files of `source`: a file, a run folder or a folder of folds. A URL, a name
    /// on the hub or a folder in its layout comes back as it is, to be opened as one model.
    pub fn files(&self, source: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let source = source.as_ref();
        let has_hub_layout =
            source.join("config.json").is_file() && !source.join("config.yaml").exists();
        if source.is_file() || has_hub_layout || source.to_str().is_some_and(railkit_hub::is_remote)
        {
            return Ok(vec![source.to_owned()]);
        }
        if !source.is_dir() {
            let path = source.to_owned();
            return Err(if path.exists() {
                Error::NotAFile { path }
            } else {
                Error::NotFound { path }
            });
        }
        let present = folds(source)?;
        let runs = match (&self.folds[..], present.is_empty()) {
            ([], true) => vec![source.to_owned()],
            ([], false) => present.values().cloned().collect(),
            (wanted, _) => {
                wanted.iter().map(|&fold| latest_run(source, fold)).collect::<Result<_, _>>()?
            }
        };
        let files =
            runs.iter().map(|run| self.of_run(run)).collect::<Result<Vec<_>, _>>()?.concat();
        if let (Some(&highest), []) = (present.keys().last(), &self.folds[..]) {
            let count =
                files.first().and_then(|file| planned_folds(file)).unwrap_or(0).max(highest);
            let absent: Vec<_> =
                (0..count).filter(|fold| !present.contains_key(fold)).take(20).collect();
            if !absent.is_empty() {
                tracing::warn!(
                    "{} has no run of the folds {absent:?}; using the others",
                    shown(source)
                );
            }
        }
        Ok(files)
    }

    fn of_run(&self, run: &Path) -> Result<Vec<PathBuf>> {
        let found = match self.mode {
            Some(mode) => find_models(run, mode, self.num_models),
            None => {
                let find = |mode| find_models(run, mode, self.num_models.or(Some(1)));
                find(Mode::Best).or_else(|_| find(Mode::Final)).or_else(|_| find(Mode::Latest))
            }
        };
        Ok(found?.into_iter().map(|found| found.path).collect())
    }
}

/// Into how many folds the run of this file split its data.
fn planned_folds(file: &Path) -> Option<u32> {
    let config: Value = serde_json::from_str(Checkpoint::open(file).ok()?.text(CONFIG)?).ok()?;
    config["train_dataloader"]["dataset"]["folds"].as_u64()?.try_into().ok()
}
