//! The one pass in which a draft takes in the data, and the config that a run then reads.

use railkit_components::weights::shareable;
use railkit_config::Config;
use railkit_predict::Tiling;
use railkit_registry::{Error, Registry, Scope};
use railkit_vision::Size;
use serde_json::{Value, json};

use super::auto::{self, Facts, Sizing};
use super::dialect::paddle;
use super::draft::{Draft, make_storable};
use super::{LOADERS, datasets, from_value};

/// What a run builds and stores. It has no `auto`, no secret and nothing that depends on a dialect.
pub struct FinalConfig {
    config: Config,
    tree: Value,
    /// The config before PaddleDetection's blocks were written out, which knows each value's line.
    origins: Config,
    input_size: Option<Size>,
    tiling: Option<Tiling>,
}

impl FinalConfig {
    pub fn new(draft: &Draft, facts: &Facts, registry: &Registry) -> anyhow::Result<Self> {
        let mut config = draft.config.clone();
        record_how_data_was_read(&mut config, facts)?;
        let input_size = auto::resolve(&mut config, facts)?;
        make_storable(&mut config, registry)?;
        let origins = config.clone();
        paddle::remove_precedence(&mut config, registry)?;
        let tree = config.to_value();
        let of_data = || Sizing::new(facts.statistics, &tree).tiling(input_size);
        let tiling = facts.trained_tiling.unwrap_or_else(of_data);
        Ok(Self { tree, config, origins, input_size, tiling })
    }

    pub fn tree(&self) -> &Value {
        &self.tree
    }

    pub fn scope<'a>(&self, registry: &'a Registry) -> Result<Scope<'a>, Error> {
        registry.scope(&self.tree)
    }

    /// Tells where each value was written, for messages.
    pub fn origins(&self) -> &Config {
        &self.origins
    }

    /// The input size, if the config fixes one.
    pub fn input_size(&self) -> Option<Size> {
        self.input_size
    }

    /// How a detector finds objects in images that are much larger than its training ones.
    pub fn tiling(&self) -> Option<Tiling> {
        self.tiling
    }

    /// How many input pixels the data's small objects span, if that is too few for the model.
    pub fn too_small_objects(&self, facts: &Facts) -> Option<f64> {
        Sizing::new(facts.statistics, &self.tree).too_small_at(self.input_size?)
    }

    /// The text of the run's `config.yaml`.
    pub fn to_yaml(&self) -> String {
        self.config.to_yaml()
    }

    /// The config without this machine's paths, for checkpoints, weights and reports.
    pub fn shareable(&self) -> Value {
        shareable(&self.tree)
    }

    /// A checkpoint's config as [`Self::shareable`] would give it today, so that the two differ only
    /// where the user changed something. Format 1 kept paths, and left EXIF to each start.
    pub fn migrate(stored: &Value, facts: &Facts, registry: &Registry) -> anyhow::Result<Value> {
        let mut config = from_value(stored, "the checkpoint")?;
        let has_exif = LOADERS.iter().any(|(_, loader)| {
            let block = stored[loader].as_str().unwrap_or(loader);
            stored[block].get("exif").is_some_and(|exif| exif != super::AUTO)
        });
        if !has_exif {
            record_how_data_was_read(&mut config, facts)?;
        }
        datasets::make_paths_absolute(&mut config)?;
        paddle::remove_stored_marker(&mut config, registry)?;
        Ok(shareable(&config.to_value()))
    }
}

/// Adds what later commands need in order to read the data as this run does.
fn record_how_data_was_read(config: &mut Config, facts: &Facts) -> anyhow::Result<()> {
    if let Some(exif) = facts.exif {
        // One split alone, as an evaluation opens it, may have no image that tells.
        datasets::set_in_loaders(config, "exif", json!(exif), "the labels")?;
    }
    if facts.overlaps {
        config.set("allow_overlap", true, "the split of the resumed run")?;
    }
    Ok(())
}
