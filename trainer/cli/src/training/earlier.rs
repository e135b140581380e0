//! Finding out how the run behind some weights had divided its images.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use railkit_checkpoint::Checkpoint;
use railkit_vision::dataset::{DataFolder, HoldOut, Split};
use serde::Deserialize;
use serde_json::Value;

use crate::console::shown;
use crate::data::{EarlierSplit, SPLIT_RECORD, SplitRecord, identity};
use crate::recipe::TRAIN_LOADER;
use crate::weights::WeightsFile;

/// The key under which weights carry their [`pictures_hash`](crate::data::pictures_hash). Those of
/// format 1 lack it.
pub const PICTURES: &str = "pictures";

/// The record that a run folder holds, if it has one.
pub fn recorded(run: &Path) -> anyhow::Result<Option<SplitRecord>> {
    let file = run.join(SPLIT_RECORD);
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&file)?)?);
    file.is_file().then(read).transpose().with_context(|| format!("cannot read {}", shown(&file)))
}

/// The record of a run that is resumed from `checkpoint` with the data in `dir`, and whether it had
/// to be worked out because the run is of format 1.
pub fn of_resumed(
    run: Option<&Path>,
    checkpoint: Option<&Path>,
    dir: Option<&Path>,
) -> anyhow::Result<(Option<SplitRecord>, bool)> {
    if let Some(record) = run.map(recorded).transpose()?.flatten() {
        return Ok((Some(record), false));
    }
    // A checkpoint that cannot be opened is for the trainer to report.
    let weights = checkpoint.and_then(|path| WeightsFile::open(&path.to_string_lossy()).ok());
    let Some(weights) = weights.filter(|file| text(&file.path, PICTURES).is_none()) else {
        return Ok((None, false));
    };
    let Some(mut folder) = training_folder(&weights) else { return Ok((None, true)) };
    folder.dir = dir.map_or(folder.dir, Path::to_owned);
    match deal_again(&folder, run)? {
        Dealt::Changed(reason) => {
            bail!("{reason}; put the data back as it was, or fine-tune with -t RUN --val-data DIR")
        }
        Dealt::As(record) => Ok((record, true)),
    }
}

/// What `weights`, which are tuned or evaluated on the data in `dir`, have been trained on.
pub fn of_weights(weights: &WeightsFile, dir: Option<&Path>) -> anyhow::Result<EarlierSplit> {
    let run = super::run_that_wrote(&weights.path);
    if let Some(record) = run.as_deref().map(recorded).transpose()?.flatten() {
        return Ok(EarlierSplit::new(record, false));
    }
    let mut earlier = EarlierSplit::default();
    let Some(mut folder) = training_folder(weights) else { return Ok(earlier) };
    if let Some(hash) = text(&weights.path, PICTURES) {
        earlier.pictures = Some((hash, folder.hold_out()));
        return Ok(earlier);
    }
    let is_same = dir.is_some_and(|dir| identity(dir) == identity(&folder.dir));
    if let Some(dir) = dir.filter(|_| run.is_some() && !folder.dir.exists()) {
        // Perhaps the data has moved, which the run's own results then confirm.
        folder.dir = dir.to_owned();
    }
    match deal_again(&folder, run.as_deref()) {
        Ok(Dealt::As(Some(record))) => return Ok(EarlierSplit::new(record, false)),
        Ok(Dealt::Changed(reason)) if is_same => earlier.lost = Some(reason),
        // Other data, and the run's own is gone or has changed.
        _ => {}
    }
    Ok(earlier)
}

/// The split of the run or evaluation that wrote `results`, whose data is in `dir`. For other files
/// it is empty.
pub fn split_behind(results: &Path, dir: &Path) -> anyhow::Result<EarlierSplit> {
    let folder = results.with_file_name(".");
    if !["detections.json", "detections_test.json"].iter().any(|name| results.ends_with(name)) {
        return Ok(EarlierSplit::default());
    }
    if let Some(record) = recorded(&folder)? {
        return Ok(EarlierSplit::new(record, true));
    }
    let weights = super::is_run(&folder).then(|| WeightsFile::open(&folder.to_string_lossy()));
    let weights = weights.and_then(Result::ok);
    weights.map_or_else(|| Ok(EarlierSplit::default()), |file| of_weights(&file, Some(dir)))
}

fn text(file: &Path, key: &str) -> Option<String> {
    Checkpoint::open(file).ok()?.text(key).map(str::to_owned)
}

fn training_folder(weights: &WeightsFile) -> Option<DataFolder> {
    let mut config = weights.config()?;
    let block = config.get_mut(TRAIN_LOADER)?.get_mut("dataset")?.as_object_mut()?;
    let kind = block.remove("type")?;
    block.remove("transforms");
    (kind == "DataFolder").then(|| DataFolder::deserialize(Value::from(block.clone())).ok())?
}

enum Dealt {
    /// `None` if the folder has a validation split of its own.
    As(Option<SplitRecord>),
    Changed(String),
}

/// The split of a format 1 run, which followed from the order and the number of its images.
fn deal_again(folder: &DataFolder, run: Option<&Path>) -> anyhow::Result<Dealt> {
    let layout = folder.layout()?;
    let (Split::Train, Some(rule)) = folder.source(&layout) else { return Ok(Dealt::As(None)) };
    let mut pool = layout.open(Split::Train)?;
    pool.hash_images();
    let held = HoldOut::dealt_by_format_1(&rule, &pool);
    let [train, val] = [false, true].map(|side| {
        let (mut part, mut held) = (pool.clone(), held.iter());
        part.retain(|_| held.next() == Some(&side));
        part
    });
    let ids: BTreeSet<i64> = val.records().iter().map(|record| record.id).collect();
    let is_unchanged = match (run.and_then(trained_count), run.and_then(scored_ids)) {
        (Some(count), scored) => count == train.len() || scored == Some(ids),
        (None, Some(scored)) => scored.is_subset(&ids),
        (None, None) => true,
    };
    if !is_unchanged {
        return Ok(Dealt::Changed(format!(
            "the data in {} has changed since this run, which did not record the images that it held out",
            shown(&folder.dir)
        )));
    }
    let splits = [(Split::Train, &train), (Split::Val, &val)];
    Ok(Dealt::As(Some(SplitRecord::new(splits, Some(rule), None))))
}

/// The number of training images, with which format 1's fingerprint starts.
fn trained_count(run: &Path) -> Option<usize> {
    let checkpoint = newest_checkpoint(run)?;
    let state: Value =
        serde_json::from_str(&text(&checkpoint.join("optimizer.safetensors"), "run")?).ok()?;
    state["job"]["data"].as_str()?.split(' ').next()?.parse().ok()
}

fn scored_ids(run: &Path) -> Option<BTreeSet<i64>> {
    #[derive(Deserialize)]
    struct Row {
        image_id: i64,
    }
    let results = ["detections.json", "predictions.json"].iter();
    let results = results.filter_map(|name| fs::read(run.join(name)).ok()).next()?;
    let rows: Vec<Row> = serde_json::from_slice(&results).ok()?;
    Some(rows.iter().map(|row| row.image_id).collect())
}

/// The folder of a run's latest checkpoint, without reading its tensors.
pub fn newest_checkpoint(run: &Path) -> Option<PathBuf> {
    let folders = fs::read_dir(run.join("checkpoints")).ok()?.flatten().map(|entry| entry.path());
    let is_whole = |folder: &PathBuf| {
        let name = folder.file_name().and_then(|name| name.to_str()?.strip_prefix("step-"));
        name.is_some_and(|step| step.parse::<u64>().is_ok()) && folder.join("state.json").is_file()
    };
    folders.filter(is_whole).max()
}
