//! Finding out how the run behind some weights had divided its images.

use std::path::Path;

use anyhow::bail;
use railkit_components::weights::{TRAINED_ON, WeightsFile};
use railkit_registry::{Arguments, Registry};
use railkit_vision::dataset::{DataFolder, Split};

use super::format_1_split::{Format1Split, rebuild_split};
use super::session::Session;
use crate::data::{EarlierSplit, Source, SplitRecord, identity};
use crate::recipe::{Resume, TRAIN_LOADER};
use crate::runs::{
    RESULTS, TEST_RESULTS, folds_in, is_run, newest_checkpoint, run_folder_of, run_that_wrote,
};

/// The record of the run that goes on in `output` with the data in `dir`, and whether that run is
/// of format 1 and has none of its own.
pub fn of_resumed(
    session: &Session,
    output: &Path,
    dir: Option<&Path>,
) -> anyhow::Result<(Option<SplitRecord>, bool)> {
    let (run, checkpoint) = match &session.plan.resume {
        Resume::From(path) => {
            let run = run_folder_of(path);
            (run.clone(), run.as_deref().and_then(newest_checkpoint).or(Some(path.clone())))
        }
        _ => (Some(output.to_owned()), newest_checkpoint(output)),
    };
    if let Some(record) = run.as_deref().map(SplitRecord::read).transpose()?.flatten() {
        return Ok((Some(record), false));
    }
    // A checkpoint that cannot be opened is for the trainer to report.
    let weights = checkpoint.and_then(|path| WeightsFile::open(path).ok());
    let Some(weights) = weights else { return Ok((None, false)) };
    if let Some(record) = carried(&weights) {
        return Ok((Some(record), false));
    }
    let source = training_source(&weights, session.registry);
    let Some(mut folder) = source.as_ref().and_then(Source::folder).cloned() else {
        return Ok((None, weights.config().is_some()));
    };
    folder.dir = dir.map_or(folder.dir, Path::to_owned);
    match rebuild_split(&folder, run.as_deref().filter(|_| !session.settings.allow_overlap))? {
        Format1Split::Rebuilt(record) => Ok((Some(record), true)),
        Format1Split::NothingHeldOut => Ok((None, true)),
        Format1Split::Changed(reason) => bail!(
            "{reason}. Put the data back as it was, or fine-tune with -t RUN --val-data DIR. If no \
             image was added, removed, renamed or moved to another class, --allow-overlap goes on"
        ),
    }
}

/// The split of a fold that has not begun, if the others in `folds` were split by format 1.
pub fn of_other_folds(folds: &Path, folder: &DataFolder) -> anyhow::Result<Option<SplitRecord>> {
    for other_fold in folds_in(folds) {
        if SplitRecord::read(&other_fold)?.is_none_or(|record| record.dealt)
            && let Format1Split::Rebuilt(record) = rebuild_split(folder, None)?
        {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// What `weights`, which are tuned or evaluated on the data in `dir`, have been trained on.
pub fn of_weights(
    weights: &WeightsFile,
    dir: Option<&Path>,
    registry: &Registry,
) -> anyhow::Result<EarlierSplit> {
    let run = run_that_wrote(&weights.path);
    let record = run.as_deref().map(SplitRecord::read).transpose()?.flatten();
    if let Some(record) = record.or_else(|| carried(weights)) {
        return Ok(EarlierSplit::new(record, false));
    }
    // What follows reads the data of a format 1 run, which may well be gone.
    let Some(source) = training_source(weights, registry) else { return Ok(Default::default()) };
    if let Some(mut folder) = source.folder().cloned() {
        let is_same = dir.is_some_and(|dir| identity(dir) == identity(&folder.dir));
        if let Some(dir) = dir.filter(|_| run.is_some() && !folder.dir.exists()) {
            // Perhaps the data has moved, which the run's own files then confirm.
            folder.dir = dir.to_owned();
        }
        match rebuild_split(&folder, run.as_deref()) {
            Ok(Format1Split::Rebuilt(record)) => return Ok(EarlierSplit::new(record, false)),
            Ok(Format1Split::Changed(reason)) if is_same => return Ok(EarlierSplit::lost(reason)),
            Ok(Format1Split::NothingHeldOut) => {}
            _ => return Ok(Default::default()),
        }
    }
    let trained = source.hashed();
    let record = SplitRecord::new(trained.iter().map(|set| (Split::Train, set)), None, None);
    Ok(EarlierSplit::new(record, false))
}

/// The split of the run or evaluation that wrote `results`, whose data is in `dir`. For other files
/// it is empty.
pub fn split_behind(
    results: &Path,
    dir: &Path,
    registry: &Registry,
) -> anyhow::Result<EarlierSplit> {
    let folder = results.with_file_name(".");
    if !RESULTS.iter().chain(&TEST_RESULTS).any(|name| results.ends_with(name)) {
        return Ok(EarlierSplit::default());
    }
    if let Some(record) = SplitRecord::read(&folder)? {
        return Ok(EarlierSplit::new(record, true));
    }
    match is_run(&folder).then(|| WeightsFile::open(&folder)) {
        Some(Ok(weights)) => of_weights(&weights, Some(dir), registry),
        _ => Ok(EarlierSplit::default()),
    }
}

/// Weights of format 1 carry none.
fn carried(weights: &WeightsFile) -> Option<SplitRecord> {
    Some(SplitRecord::from_metadata([weights.text(TRAINED_ON)?]))
}

fn training_source(weights: &WeightsFile, registry: &Registry) -> Option<Source> {
    let scope = railkit_components::scope(registry, &weights.config()?).ok()?;
    Some(Source::of(&scope.build(TRAIN_LOADER, &Arguments::new()).ok()?))
}
