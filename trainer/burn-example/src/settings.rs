//! What `config.yml` holds. The groups, the schedule and the rename rules are railkit's own types.

use std::path::PathBuf;

use railkit_checkpoint::Rules;
use railkit_optim_groups::{Grouping, Schedule};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub seed: u64,
    pub epochs: u64,
    pub batch_size: usize,
    pub workers: usize,
    /// The most that augmentation adds to a pixel or takes from it.
    pub noise: f32,
    pub lr: f64,
    pub weight_decay: f64,
    pub groups: Grouping,
    pub schedule: Schedule,
    /// From the config's folder.
    pub pretrained: PathBuf,
    pub pretrained_rules: Rules,
}
