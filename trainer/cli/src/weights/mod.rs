//! Weights that a run starts from, and what a run's own weights files carry.

mod classes;
mod initial;
mod naming;
mod refusal;
mod shareable;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use railkit_checkpoint::{Checkpoint, Rules, Weights, transfer};
use railkit_models::VisionTask;
use railkit_trainer::{import_weights, layouts};
use railkit_vision::{Category, Size};
use serde_json::Value;

pub use self::classes::with_rows;
pub use self::initial::Initial;
use self::naming::{Naming, Shapes};
pub use self::shareable::{make_shareable, shareable};
use crate::console::{printable, shown};

/// The metadata key of the resolved config, as JSON.
pub const CONFIG: &str = "config";
/// The metadata key of the classes, as JSON.
pub const CATEGORIES: &str = "categories";
/// The metadata key of the score threshold with the best F1 on the validation images.
pub const THRESHOLD: &str = "threshold";

const NAMES_SHOWN: usize = 5;
/// The metadata key of short hashes of the images that the weights were trained on.
pub const TRAINED_ON: &str = "trained_on";

/// An opened weights file of any format.
pub struct WeightsFile {
    pub path: PathBuf,
    checkpoint: Checkpoint,
}

impl WeightsFile {
    /// Opens a file, a URL, a model on the hub, a checkpoint's folder, or a run's best weights.
    pub fn open(source: &str) -> Result<Self> {
        Self::at(Path::new(source))
    }

    /// As [`Self::open`], for a path that need not be UTF-8.
    pub fn at(source: &Path) -> Result<Self> {
        let inside = ["model_best", "model_last", "ema", "model"];
        let mut inside = inside.iter().map(|name| source.join(format!("{name}.safetensors")));
        let path = match inside.find(|file| file.is_file()) {
            Some(file) => file,
            None => crate::hub::fetch(source)?,
        };
        Ok(Self { checkpoint: Checkpoint::open(&path)?, path })
    }

    pub fn into_checkpoint(self) -> Checkpoint {
        self.checkpoint
    }

    /// The config of the run that wrote the file, if railkit did.
    pub fn config(&self) -> Option<Value> {
        serde_json::from_str(self.checkpoint.text(CONFIG)?).ok().filter(Value::is_object)
    }

    /// The input size of that run.
    pub fn input_size(&self) -> Option<Size> {
        let [height, width] =
            serde_json::from_value(self.config()?["eval_spatial_size"].take()).ok()?;
        Some(Size::new(width, height))
    }

    /// The classes of that run.
    pub fn categories(&self) -> Option<Vec<Category>> {
        serde_json::from_str(self.checkpoint.text(CATEGORIES)?).ok()
    }

    /// The metadata under `key`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.checkpoint.text(key)
    }

    /// The score threshold that suited these very weights on the validation images.
    pub fn threshold(&self) -> Option<f32> {
        self.checkpoint.text(THRESHOLD)?.parse().ok()
    }

    /// Loads every tensor of the model, or fails.
    pub fn load(&self, task: &mut VisionTask, rules: Option<&Rules>) -> Result<()> {
        let model = shapes(task)?;
        let fit = Naming::of_model(rules.cloned()).best_fit(&self.checkpoint, &model)?;
        ensure!(
            fit.report.is_complete(),
            "{} does not fit the model: {}",
            shown(&self.path),
            fit.report
        );
        let (weights, _) = transfer(&self.checkpoint, &fit.rules, model)?;
        self.import(task, &weights)
    }

    fn import(&self, task: &mut VisionTask, weights: &Weights) -> Result<()> {
        let mut broken = Vec::new();
        for (name, tensor) in &weights.tensors {
            if !tensor.to_f32()?.iter().all(|value| value.is_finite()) {
                broken.push(format!("`{}`", printable(name)));
            }
        }
        let more = broken.len().saturating_sub(NAMES_SHOWN);
        ensure!(
            broken.is_empty(),
            "{} has NaN or infinite values in {}{}, as after a run that diverged or an overflow in f16; take other weights",
            shown(&self.path),
            broken[..broken.len() - more].join(", "),
            if more > 0 { format!(" and {more} more") } else { String::new() },
        );
        Ok(import_weights(task, weights)?)
    }
}

fn shapes(task: &mut VisionTask) -> Result<Shapes> {
    Ok(layouts(task)?.into_iter().map(|layout| (layout.name, layout.shape)).collect())
}
