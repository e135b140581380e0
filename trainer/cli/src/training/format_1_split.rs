//! The split of a run in format 1, which followed from the order and the number of its images and
//! was not recorded.

use std::collections::BTreeSet;
use std::fs;
use std::hash::Hasher;
use std::path::Path;

use railkit_checkpoint::Checkpoint;
use railkit_components::weights::WeightsFile;
use railkit_vision::dataset::{DataFolder, Depth, LabelFormat, Split};
use railkit_vision::{Dataset, MAX_PIXELS};
use serde::Deserialize;
use serde_json::Value;
use siphasher::sip::SipHasher13;

use crate::console::shown;
use crate::data::SplitRecord;
use crate::runs::{RESULTS, newest_checkpoint};

pub enum Format1Split {
    Rebuilt(SplitRecord),
    /// The folder has a validation split of its own.
    NothingHeldOut,
    /// The data is no longer what the run saw, in words.
    Changed(String),
}

/// Splits the images of `folder` as format 1 did, and compares them with what `run` has left of its own.
pub fn rebuild_split(folder: &DataFolder, run: Option<&Path>) -> anyhow::Result<Format1Split> {
    let layout = folder.layout()?;
    let (Split::Train, Some(rule)) = folder.source(&layout) else {
        return Ok(Format1Split::NothingHeldOut);
    };
    let mut pool = layout.open(Split::Train)?;
    pool.hash_images();
    let held = rule.dealt_by_format_1(&pool);
    let [train, val] = [false, true].map(|side| {
        let (mut part, mut held) = (pool.clone(), held.iter());
        part.retain(|_| held.next() == Some(&side));
        part
    });
    let has_own_ids = layout.format() == LabelFormat::Coco;
    if run.is_some_and(|run| !is_unchanged(run, &train, &val, has_own_ids)) {
        return Ok(Format1Split::Changed(format!(
            "the data in {} has changed since this run, which did not record the images that it held out",
            shown(&folder.dir)
        )));
    }
    let splits = [(Split::Train, &train), (Split::Val, &val)];
    let mut record = SplitRecord::new(splits, Some(rule), None);
    record.dealt = true;
    Ok(Format1Split::Rebuilt(record))
}

/// The checkpoint's fingerprint confirms the training images and their labels. Where it does not,
/// the run's results may still confirm the held-out images, if their ids or names say which they are.
fn is_unchanged(run: &Path, train: &Dataset, val: &Dataset, has_own_ids: bool) -> bool {
    let stored = stored_fingerprint(run);
    if stored.is_some() && stored == fingerprint(run, train) {
        return true;
    }
    let Some(rows) = results(run) else { return stored.is_none() };
    let name = |path: &Path| path.iter().rev().take(2).map(ToOwned::to_owned).collect::<Vec<_>>();
    if val.is_classification() {
        let scored: BTreeSet<_> = rows.iter().map(|row| name(row.file_name.as_ref())).collect();
        return scored == val.records().iter().map(|record| name(&record.path)).collect();
    }
    let scored: BTreeSet<_> = rows.iter().map(|row| row.image_id).collect();
    let ids = val.records().iter().map(|record| record.id).collect();
    if stored.is_some() { has_own_ids && scored == ids } else { scored.is_subset(&ids) }
}

fn stored_fingerprint(run: &Path) -> Option<String> {
    let optimizer = Checkpoint::open(newest_checkpoint(run)?.join("optimizer.safetensors")).ok()?;
    let state: Value = serde_json::from_str(optimizer.text("run")?).ok()?;
    Some(state["job"]["data"].as_str()?.to_owned())
}

/// Format 1's fingerprint: the bytes that Rust 1.95's `Hash` gave its `DefaultHasher` on x86-64.
fn fingerprint(run: &Path, train: &Dataset) -> Option<String> {
    let weights = WeightsFile::open(newest_checkpoint(run)?).ok()?;
    let (classes, mut train) = (weights.categories()?, train.clone());
    train.inspect_images(Depth::Headers, MAX_PIXELS);
    train.align_classes(&classes);
    let mut hasher = SipHasher13::new();
    classes.iter().for_each(|class| hasher.write(&[class.name.as_bytes(), &[0xff]].concat()));
    for record in train.records() {
        let (name, size) = (record.path.file_name()?.as_encoded_bytes(), record.image_size()?);
        let words =
            |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        hasher.write(&[&words(&[record.id as u64, 1, name.len() as u64]), name].concat());
        hasher.write(&words(&[1, u64::from(size.width) | u64::from(size.height) << 32]));
        hasher.write(&record.class.map_or(words(&[0]), |class| words(&[1, class as u64])));
        for object in &record.annotations {
            hasher.write(
                &[words(&[object.class as u64, 4]), words(&object.bbox.map(f64::to_bits))].concat(),
            );
        }
    }
    Some(format!("{} images, labels {:016x}", train.len(), hasher.finish()))
}

#[derive(Deserialize)]
struct Row {
    image_id: i64,
    #[serde(default)]
    file_name: String,
}

fn results(run: &Path) -> Option<Vec<Row>> {
    serde_json::from_slice(&RESULTS.iter().find_map(|name| fs::read(run.join(name)).ok())?).ok()
}
