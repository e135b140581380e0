//! A config with all that the request says, and nothing of the data yet.

use std::ops::Deref;

use railkit_components::data::READER_BLOCKS;
use railkit_config::Config;
use railkit_registry::{Registry, Scope};

use super::check::{Findings, Purpose, check};
use super::dialect::{self, paddle};
use super::{LOADERS, Settings, auto, datasets, secrets};

/// Keys that say where and how often the program was started, not what it computes. They stay out
/// of the weights, so that a resumed run's equal an unbroken one's byte for byte.
const LAUNCH_KEYS: [&str; 8] = [
    "output_dir",
    "resume",
    "test_only",
    "device",
    "distributed",
    "world_size",
    "dist_url",
    "dist_timeout",
];

/// It can be read as a [`Config`], in which settings may still say `auto`.
#[derive(Clone)]
pub struct Draft {
    pub(super) config: Config,
}

impl Deref for Draft {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl Draft {
    /// A loaded config of any dialect, to which no flags apply.
    pub fn new(loaded: &Config, registry: &Registry) -> anyhow::Result<Self> {
        let mut config = dialect::translate(loaded, registry)?;
        datasets::expand_data(&mut config, false)?;
        Ok(Self { config })
    }

    /// Lets PaddleDetection's reader blocks be the loaders that the config lacks.
    pub fn with_paddle_readers(mut self) -> anyhow::Result<Self> {
        let tree = self.to_value();
        for ((_, key), block) in LOADERS.into_iter().zip(READER_BLOCKS) {
            if tree[key].is_null() && tree[block].is_object() {
                self.config.set(key, block, "the dialect")?;
            }
        }
        Ok(self)
    }

    /// Finds every mistake, without building anything.
    pub fn check(&self, registry: &Registry, purpose: Purpose) -> anyhow::Result<Findings> {
        check(&self.config, registry, purpose)
    }

    /// Builds the blocks that have no `auto`.
    pub fn scope<'a>(&self, registry: &'a Registry) -> anyhow::Result<Scope<'a>> {
        Ok(paddle::scope(&self.config, registry)?)
    }

    /// Builds with stand-ins for `auto`, to learn where the data and the weights are.
    pub fn placeholder_scope<'a>(&self, registry: &'a Registry) -> anyhow::Result<Scope<'a>> {
        let mut config = self.config.clone();
        auto::resolve_with_placeholders(&mut config)?;
        Ok(paddle::scope(&config, registry)?)
    }

    pub fn settings(&self, registry: &Registry) -> anyhow::Result<Settings> {
        Ok(self.placeholder_scope(registry)?.settings(None)?.0)
    }

    /// The text of `folds.yaml`, from which each of `count` folds derives its own config.
    pub fn to_folds_yaml(&self, count: usize, registry: &Registry) -> anyhow::Result<String> {
        let mut config = self.config.clone();
        datasets::hold_out_fold(&mut config, None, count)?;
        make_storable(&mut config, registry)?;
        Ok(config.to_yaml())
    }
}

/// Leaves what describes the run, without secrets, in a form that means the same from any working folder.
pub(super) fn make_storable(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    for key in LAUNCH_KEYS {
        config.remove(key);
    }
    secrets::remove_secrets(config, registry)?;
    datasets::make_paths_absolute(config)
}
