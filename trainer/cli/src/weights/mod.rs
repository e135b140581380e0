//! Weights that a run starts from, and what a run's own weights files carry.

mod shareable;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use railkit_checkpoint::{Checkpoint, Format, Preset, Report, Rule, Rules, transfer};
use railkit_models::VisionTask;
use railkit_trainer::{import_weights, layouts};
use railkit_vision::{Category, Size};
use serde_json::Value;

pub use self::shareable::shareable;
use crate::recipe::{Pretrained, Settings};

/// The metadata key of the resolved config, as JSON.
pub const CONFIG: &str = "config";
/// The metadata key of the classes, as JSON.
pub const CATEGORIES: &str = "categories";
/// The metadata key of the score threshold with the best F1 on the validation images.
pub const THRESHOLD: &str = "threshold";

/// An opened weights file of any format.
pub struct WeightsFile {
    pub path: PathBuf,
    checkpoint: Checkpoint,
}

impl WeightsFile {
    /// Opens a file, a URL, a model on the hub, a checkpoint's folder, or a run's best weights.
    pub fn open(source: &str) -> anyhow::Result<Self> {
        let inside = ["model_best", "model_last", "ema", "model"];
        let mut inside =
            inside.iter().map(|name| Path::new(source).join(format!("{name}.safetensors")));
        let path = match inside.find(|file| file.is_file()) {
            Some(file) => file,
            None => crate::hub::fetch(source)?,
        };
        Ok(Self { checkpoint: Checkpoint::open(&path)?, path })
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

    /// The score threshold that suited these very weights on the validation images.
    pub fn threshold(&self) -> Option<f32> {
        self.checkpoint.text(THRESHOLD)?.parse().ok()
    }

    /// `rules`, after those that give this file's framework PyTorch's names.
    fn after_presets(&self, mut rules: Rules) -> Rules {
        let preset = match self.checkpoint.format() {
            Format::MindSpore => Some(Preset::MindSpore),
            Format::Pickle => Some(Preset::Paddle),
            _ => None,
        };
        rules.rename.splice(..0, preset.map(Rule::preset));
        rules
    }

    /// Loads the tensors that fit, and says what became of the others.
    pub fn tune(&self, task: &mut VisionTask, rules: Option<&Rules>) -> anyhow::Result<Report> {
        let rules = rules.cloned().unwrap_or_else(|| self.after_presets(Rules::unwrapping()));
        let wanted = layouts(task)?.into_iter().map(|layout| (layout.name, layout.shape));
        let (weights, report) = transfer(&self.checkpoint, &rules, wanted)?;
        import_weights(task, &weights)?;
        Ok(report)
    }

    /// Loads every tensor of the model, or fails.
    pub fn load(&self, task: &mut VisionTask, rules: Option<&Rules>) -> anyhow::Result<()> {
        let report = self.tune(task, rules)?;
        ensure!(report.is_complete(), "{} does not fit the model: {report}", self.path.display());
        Ok(())
    }
}

/// Where a fresh run's weights come from.
pub enum Initial {
    Random,
    Backbone { source: String, file: WeightsFile, rules: Rules, prefix: String },
    Whole { source: String, file: WeightsFile, rules: Option<Rules> },
}

impl Initial {
    /// Finds, and if need be downloads, what `tuning` or else `pretrained` asks for.
    pub fn find(
        settings: &Settings,
        usual: Option<railkit_models::Pretrained>,
    ) -> anyhow::Result<Self> {
        if let Some(source) = settings.tuning.clone() {
            let file = WeightsFile::open(&source).context("cannot open the weights to tune")?;
            return Ok(Self::Whole { source, file, rules: settings.tuning_rules.clone() });
        }
        let repository = usual.as_ref().and_then(|usual| usual.repository.clone());
        let source = match &settings.pretrained {
            None => repository,
            Some(Pretrained::Usual(false)) => None,
            Some(Pretrained::Usual(true)) => Some(repository.context(
                "`pretrained` is true, but no weights are published for this backbone: name a file",
            )?),
            Some(Pretrained::From(source)) => Some(source.clone()),
        };
        let Some(source) = source else { return Ok(Self::Random) };
        let file = WeightsFile::open(&source).with_context(|| {
            format!("cannot get the backbone's weights `{source}` (`-u pretrained=FILE` takes a local file, and `-u pretrained=false` none)")
        })?;
        let (rules, prefix) =
            usual.map_or((Rules::unwrapping(), String::new()), |usual| (usual.rules, usual.prefix));
        let rules = settings.pretrained_rules.clone().unwrap_or_else(|| file.after_presets(rules));
        Ok(Self::Backbone { source, file, rules, prefix })
    }

    /// Loads them, and returns what the summary says of them.
    pub fn apply(&self, task: &mut VisionTask, _classes: &[Category]) -> anyhow::Result<String> {
        match self {
            Self::Random => Ok("random".to_owned()),
            Self::Whole { source, file, rules } => {
                Ok(format!("{source}: {}", file.tune(task, rules.as_ref())?))
            }
            Self::Backbone { source, file, rules, prefix } => {
                let mut wanted = layouts(task)?;
                wanted.retain(|layout| layout.name.starts_with(prefix));
                let wanted = wanted.into_iter().map(|layout| (layout.name, layout.shape));
                let (weights, report) = transfer(&file.checkpoint, rules, wanted)?;
                import_weights(task, &weights)?;
                if report.missing.iter().any(|name| !name.ends_with("num_batches_tracked")) {
                    tracing::warn!("{source} lacks part of the backbone, which stays random");
                }
                Ok(format!("{source}: {report}"))
            }
        }
    }
}
