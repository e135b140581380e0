//! One weights file, and what it carries beside its tensors.

use std::path::{Path, PathBuf};

use railkit_checkpoint::{Checkpoint, Rule, Rules, Weights, transfer};
use railkit_models::VisionTask;
use railkit_vision::Category;
use serde_json::Value;

use super::key_mapping::KeyMapping;
use super::metadata::{CATEGORIES, CONFIG, THRESHOLD};
use crate::error::{Error, Result};

/// An opened weights file of any format.
pub struct WeightsFile {
    /// The local file.
    pub path: PathBuf,
    pub(super) checkpoint: Checkpoint,
    /// What the files beside it have told.
    pub(super) renames: Vec<Rule>,
    pub(super) usual_threshold: Option<f32>,
}

impl WeightsFile {
    /// Opens a file, a URL, a model on the hub, a checkpoint's folder, or a run's best weights.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        let source = source.as_ref();
        let inside = ["model_best", "model_last", "ema", "model"];
        let mut inside = inside.iter().map(|name| source.join(format!("{name}.safetensors")));
        let path = match inside.find(|file| file.is_file()) {
            Some(file) => file,
            None => railkit_hub::fetch(source)?,
        };
        Ok(Self {
            checkpoint: Checkpoint::open(&path)?,
            path,
            renames: Vec::new(),
            usual_threshold: None,
        })
    }

    /// Its tensors and metadata, as they are stored.
    pub fn into_checkpoint(self) -> Checkpoint {
        self.checkpoint
    }

    /// The config of the run that wrote the file, if railkit did.
    pub fn config(&self) -> Option<Value> {
        serde_json::from_str(self.checkpoint.text(CONFIG)?).ok().filter(Value::is_object)
    }

    /// The classes of that run.
    pub fn categories(&self) -> Option<Vec<Category>> {
        serde_json::from_str(self.checkpoint.text(CATEGORIES)?).ok()
    }

    /// The number of classes of an RT-DETR, D-FINE or DEIM, whose files do not name them.
    pub fn score_rows(&self) -> Option<usize> {
        let mut tensors = self.checkpoint.tensors();
        let (_, bias) = tensors.find(|(name, _)| name.ends_with("decoder.enc_score_head.bias"))?;
        bias.shape.first().copied()
    }

    /// The metadata under `key`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.checkpoint.text(key)
    }

    /// The score threshold that suited these very weights on the validation images, or else
    /// the usual one of a model from the hub.
    pub fn threshold(&self) -> Option<f32> {
        let parsed = |text: &str| text.parse().ok().filter(|score| (0.0..=1.0).contains(score));
        self.checkpoint.text(THRESHOLD).map_or(self.usual_threshold, parsed)
    }

    /// Loads every tensor of the model, or fails. `rules` rename the file's tensors.
    pub fn load(&self, task: &mut VisionTask, rules: Option<&Rules>) -> Result<()> {
        let model = task.tensor_shapes();
        let best = KeyMapping::of_model(rules.cloned(), &self.renames)
            .best_match(&self.checkpoint, &model)?;
        if !best.report.is_complete() {
            return Err(Error::Mismatch { path: self.path.clone(), report: best.report.into() });
        }
        let (weights, _) = transfer(&self.checkpoint, &best.rules, model)?;
        self.import(task, &weights)
    }

    /// Loads `weights`, which were taken from this file, unless any are not finite.
    pub(super) fn import(&self, task: &mut VisionTask, weights: &Weights) -> Result<()> {
        let mut broken = Vec::new();
        for (name, tensor) in &weights.tensors {
            if !tensor.to_f32()?.iter().all(|value| value.is_finite()) {
                broken.push(name.clone());
            }
        }
        if !broken.is_empty() {
            return Err(Error::NotFinite { path: self.path.clone(), tensors: broken });
        }
        Ok(task.load_state_dict(weights)?)
    }
}
