//! What a run folder of any format tells about its run.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use railkit_trainer::Row;
use serde_json::Value;

use crate::console::shown;
use crate::data::SplitRecord;
use crate::recipe;
use crate::run_summary::{RunSummary, logged_rows};
use crate::runs::{CONFIG, folds_in, is_run};

pub(super) struct StoredRun {
    pub folder: PathBuf,
    /// As much of the end of its path as tells it from the others.
    pub name: String,
    pub summary: RunSummary,
    pub rows: Vec<Row>,
    /// An evaluation without training stores none.
    pub config: Option<Value>,
    /// Runs of the first release, and runs on generated images, have none.
    pub record: Option<SplitRecord>,
}

impl StoredRun {
    /// A folder of folds stands for each of them. A folder that is named twice counts once.
    pub fn open_all(folders: &[PathBuf]) -> Result<Vec<Self>> {
        let with_folds = |folder: &PathBuf| match folds_in(folder) {
            folds if folds.is_empty() || is_run(folder) => vec![folder.clone()],
            folds => folds,
        };
        let (mut runs, mut places) = (Vec::new(), Vec::new());
        for folder in folders.iter().flat_map(with_folds) {
            let run = Self::open(folder)?;
            let place = run.folder.canonicalize()?;
            if !places.contains(&place) {
                runs.push(run);
                places.push(place);
            }
        }
        runs.iter_mut().zip(short_names(&places)).for_each(|(run, name)| run.name = name);
        Ok(runs)
    }

    fn open(folder: PathBuf) -> Result<Self> {
        ensure!(folder.is_dir(), "{} is no folder; name the folder of a run", shown(&folder));
        let (stored, trains) = (RunSummary::read(&folder)?, is_run(&folder));
        ensure!(stored.is_some() || trains, "{} holds no run", shown(&folder));
        let config = trains.then(|| recipe::loader().load(folder.join(CONFIG))).transpose()?;
        let config = config.map(|config| config.concealed().to_value());
        let rows = logged_rows(&folder)?;
        let summary = stored.unwrap_or_else(|| {
            let best_metric = config.as_ref().and_then(|config| config["best_metric"].as_str());
            RunSummary::from_files(&folder, &rows, best_metric)
        });
        let record = SplitRecord::read(&folder)?;
        Ok(Self { folder, name: String::new(), summary, rows, config, record })
    }
}

/// For each of `places`, which all differ, the shortest end that no other has.
fn short_names(places: &[PathBuf]) -> Vec<String> {
    let tail = |place: &Path, length: usize| {
        let parts = place.components().filter(|part| matches!(part, Component::Normal(_)));
        let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
        parts[parts.len().saturating_sub(length)..].join("/")
    };
    let name = |place: &PathBuf| {
        let is_unique = |&length: &usize| {
            places.iter().all(|other| other == place || tail(other, length) != tail(place, length))
        };
        tail(place, (1..=place.components().count()).find(is_unique).unwrap_or(usize::MAX))
    };
    places.iter().map(name).collect()
}
