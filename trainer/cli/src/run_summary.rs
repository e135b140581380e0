//! `summary.json`: how a run ended and what it scored, for scripts and for `railkit compare`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use railkit_components::weights::WeightsFile;
use railkit_trainer::{Best, Row, time_spent};
use railkit_vision::dataset::Record;
use railkit_vision::{Category, Dataset};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::console::shown;
use crate::digest::sha256;
use crate::runs::{METRICS, WEIGHTS};

/// The file's name in a run folder.
pub const SUMMARY: &str = "summary.json";
const FORMAT: u32 = 1;

/// A stored format: a new field needs a default. It holds no path, so it can be passed on.
#[derive(Serialize, Deserialize)]
pub struct RunSummary {
    railkit_summary: u32,
    /// Why the run stopped, as a word that later versions may add to. `None` if that is not known.
    pub ending: Option<String>,
    /// The whole epochs that were trained.
    pub epochs: u64,
    pub step: u64,
    pub skipped_steps: u64,
    /// Over all the run's starts.
    pub seconds: Option<f64>,
    pub best: Option<Best>,
    /// The file in the run folder that `predict` and `export` take.
    pub weights: Option<String>,
    pub threshold: Option<f32>,
    pub splits: BTreeMap<String, SplitSummary>,
}

/// What those weights scored on one split.
#[derive(Default, Serialize, Deserialize)]
pub struct SplitSummary {
    pub images: Option<usize>,
    /// Equal for two runs if they scored the same images with the same labels, in any order.
    pub digest: Option<String>,
    pub scores: Map<String, Value>,
}

impl RunSummary {
    /// What the files of `folder` tell without a summary. `rows` are those of its `metrics.jsonl`.
    /// `best_metric` is the one that the config names.
    pub fn from_files(folder: &Path, rows: &[Row], best_metric: Option<&str>) -> Self {
        let name = WEIGHTS.into_iter().find(|name| folder.join(name).is_file());
        let weights = name.and_then(|name| WeightsFile::open(folder.join(name)).ok());
        let best_step = weights.as_ref().and_then(|file| file.text("step")?.parse::<u64>().ok());
        // A test split is scored with the best weights, but logged at the last step.
        let of_weights = |row: &&Row| match &*row.split {
            "train" => false,
            "test" => true,
            _ => Some(row.step) == best_step,
        };
        let validated = rows.iter().filter(of_weights).rfind(|row| row.split != "test");
        let best = validated.and_then(|row| {
            let metric = best_metric.or(row.values.keys().next().map(String::as_str))?;
            Some(Best::new(metric, *row.values.get(metric)?, row.step, row.epoch))
        });
        let last_trained = rows.iter().rfind(|row| row.split == "train");
        let step = last_trained.map_or(0, |row| row.step);
        let skipped = last_trained.and_then(|row| row.values.get("skipped_steps"));
        let mut summary = Self {
            railkit_summary: FORMAT,
            ending: None,
            epochs: step / steps_per_epoch(rows),
            step,
            skipped_steps: skipped.map_or(0, |&steps| steps as u64),
            seconds: time_spent(folder).map(|time| time.as_millis() as f64 / 1000.0),
            best: best.filter(|best| best.value.is_finite()),
            weights: name.map(str::to_owned),
            threshold: weights.and_then(|file| file.threshold()),
            splits: BTreeMap::new(),
        };
        rows.iter().filter(of_weights).for_each(|row| summary.set_scores(row));
        summary
    }

    pub fn set_scores(&mut self, row: &Row) {
        let scores = row.values.iter().map(|(name, &value)| (name.clone(), value.into()));
        self.splits.entry(row.split.clone()).or_default().scores = scores.collect();
    }

    /// Records which images `split` has, if it was scored.
    pub fn set_images(&mut self, split: &str, dataset: &Dataset) {
        if let Some(split) = self.splits.get_mut(split) {
            (split.images, split.digest) = (Some(dataset.len()), Some(digest(dataset)));
        }
    }

    /// The summary in `folder`. `None` if there is none, or if that file is someone else's.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let file = folder.join(SUMMARY);
        if !file.is_file() {
            return Ok(None);
        }
        let read = || {
            let json: Value = serde_json::from_slice(&fs::read(&file)?).unwrap_or_default();
            let Some(format) = json["railkit_summary"].as_u64() else { return Ok(None) };
            ensure!(format <= FORMAT.into(), "a newer railkit has written it");
            Ok(Some(serde_json::from_value(json)?))
        };
        read().with_context(|| format!("cannot read {}", shown(&file)))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        Ok(railkit_checkpoint::write_atomically(folder.join(SUMMARY), text.as_bytes())?)
    }

    /// The file's content, after the `folder` that it lies in.
    pub fn to_json(&self, folder: &Path) -> Result<Value> {
        #[derive(Serialize)]
        struct InFolder<'a> {
            folder: String,
            #[serde(flatten)]
            summary: &'a RunSummary,
        }
        let folder = folder.to_string_lossy().into_owned();
        // Through text, because a `Value` would widen the threshold to seventeen digits.
        Ok(serde_json::from_str(&serde_json::to_string(&InFolder { folder, summary: self })?)?)
    }
}

/// The rows of a run's `metrics.jsonl`. A line that a crash has torn is no row.
pub fn logged_rows(folder: &Path) -> Result<Vec<Row>> {
    let file = folder.join(METRICS);
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let bytes = fs::read(&file).with_context(|| format!("cannot read {}", shown(&file)))?;
    let lines = bytes.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

/// The end of each epoch has a row, and no other row has as many steps for its epochs.
pub fn steps_per_epoch(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.step / row.epoch.saturating_add(1)).fold(1, u64::max)
}

/// Unlike [`Dataset::fingerprint`], it does not change with the order of the images or the classes.
fn digest(dataset: &Dataset) -> String {
    let names: Vec<_> =
        dataset.categories().iter().map(|class| Category::key(&class.name)).collect();
    let of_image = |record: &Record| {
        let mut boxes: Vec<_> = (record.annotations.iter())
            .map(|one| (&names[one.class], one.bbox.map(f64::to_bits), one.crowd, one.difficult))
            .collect();
        boxes.sort_unstable();
        let content = record.digest().map(|digest| format!("{digest:x}"));
        let class = record.class.map(|class| &names[class]);
        sha256(serde_json::json!([content, class, boxes]).to_string().as_bytes())
    };
    let mut images: Vec<_> = dataset.records().iter().map(of_image).collect();
    images.sort_unstable();
    sha256(images.concat().as_bytes())[..32].to_owned()
}
