//! The top-level keys that are no component.

use std::path::PathBuf;

use railkit_checkpoint::Rules;
use railkit_components::weights::{InitialSettings, Pretrained};
use railkit_registry::{Error, Problem, Registry};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// What a run is, apart from its components and the settings of its loop.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The run folder. If it holds an earlier run, a number is appended.
    pub output_dir: Option<PathBuf>,
    /// Decides the first weights, the order of the data and its augmentation.
    pub seed: Option<u64>,
    /// `auto`, `cpu`, `cuda` or `cuda:N`.
    pub device: Option<String>,
    /// Compute in bf16, with f32 weights.
    pub use_amp: bool,
    /// Let a GPU multiply f32 as TF32, as PyTorch's convolutions do; true if not given.
    pub allow_tf32: Option<bool>,
    /// Keep the average of the weights that `ema` describes.
    pub use_ema: bool,
    /// Take the norms' statistics over all ranks.
    pub sync_bn: bool,
    /// The backbone's first weights: `true` for its usual ones on the hub, `false` for random
    /// ones, or a file, a URL or another model on the hub. Its usual ones, if any, by default.
    pub pretrained: Option<Pretrained>,
    /// How the names in `pretrained` become the model's, in place of the backbone's own rules.
    pub pretrained_rules: Option<Rules>,
    /// Weights for the whole model, in place of `pretrained`: a file, a URL or a model on the hub.
    pub tuning: Option<String>,
    /// How the names in `tuning` become the model's.
    pub tuning_rules: Option<Rules>,
    /// The tensors that `tuning` or `pretrained` may leave random, each as a name, a module such as
    /// `neck`, or a pattern with `*`.
    pub allow_missing: Vec<String>,
    /// Score images even if they, or copies of them, are trained on or were by the run of `tuning`.
    pub allow_overlap: bool,
    /// Score the data folder's own test split after training; true if not given.
    pub score_test_split: Option<bool>,
    /// A checkpoint to continue from.
    pub resume: Option<PathBuf>,
    /// Evaluate without training.
    pub test_only: bool,
    /// How many classes the model tells apart. Training takes it from the data.
    pub num_classes: Option<usize>,
    /// The height and width of the input, as the run chose it.
    pub eval_spatial_size: Option<[u32; 2]>,
    /// Whether the job may have several ranks.
    pub distributed: Option<bool>,
    /// How many ranks the config expects; the launcher decides.
    pub world_size: Option<usize>,
    /// Where the ranks meet.
    pub dist_url: Option<String>,
    /// The seconds that a rank waits for the others before it ends the job; 1800 if not given.
    pub dist_timeout: Option<std::num::NonZeroU32>,
    /// Share evaluation among the ranks; true if not given.
    pub use_dist_eval_sampler: Option<bool>,
    /// Has no effect: a parameter may always go without a gradient.
    #[allow(dead_code, reason = "accepted for the originals' configs")]
    find_unused_parameters: bool,
    /// Has no effect: it is D-FINE's name for the project on Weights & Biases.
    #[allow(dead_code, reason = "accepted for the originals' configs")]
    project_name: Option<String>,
    /// Has no effect: it is D-FINE's name for the run there.
    #[allow(dead_code, reason = "accepted for the originals' configs")]
    exp_name: Option<String>,
}

impl Settings {
    /// Where the first weights come from.
    pub fn initial(&self) -> InitialSettings<'_> {
        InitialSettings {
            tuning: self.tuning.as_deref(),
            tuning_rules: self.tuning_rules.as_ref(),
            pretrained: self.pretrained.as_ref(),
            pretrained_rules: self.pretrained_rules.as_ref(),
            allow_missing: &self.allow_missing,
        }
    }
}

/// The settings of the loop, without the average and the scaler, which are components here.
pub fn loop_settings(
    registry: &Registry,
    config: &Value,
) -> Result<(railkit_trainer::Settings, Vec<Problem>), Error> {
    let mut config = config.clone();
    if let Some(root) = config.as_object_mut() {
        root.retain(|key, _| key != "ema" && key != "scaler");
    }
    registry.scope(&config)?.settings(None)
}
