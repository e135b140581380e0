//! From the model that a user names to its weights, its config and its classes.

use std::path::Path;

use railkit_checkpoint::Checkpoint;
use railkit_vision::{Category, Size};
use serde::Deserialize;
use serde_json::Value;

use super::file::WeightsFile;
use super::hub_layout;
use crate::error::{Error, Result};

/// A whole model's weights, with what is known of the model that they are for.
#[non_exhaustive]
pub struct SavedModel {
    /// The tensors.
    pub weights: WeightsFile,
    /// A resolved railkit config with the model, its postprocessor and its `val_dataloader`.
    pub config: Option<Value>,
    /// The classes, in the order of the model's outputs.
    pub categories: Option<Vec<Category>>,
}

impl SavedModel {
    /// Opens whatever [`WeightsFile::open`] takes. Predicting, exporting, fine-tuning and evaluating
    /// all start here, so this is where the hub's layout is translated. A model of the hub that
    /// railkit does not have is an error.
    pub fn open(model: impl AsRef<Path>) -> Result<Self> {
        let mut saved = Self::of(WeightsFile::open(&model)?);
        saved.read_hub_layout(model.as_ref())?;
        Ok(saved)
    }

    /// As [`Self::open`], for a caller who has a config of its own, which any weights may fit.
    pub fn open_for_own_config(model: impl AsRef<Path>) -> Result<Self> {
        let mut saved = Self::of(WeightsFile::open(&model)?);
        match saved.read_hub_layout(model.as_ref()) {
            Ok(()) | Err(Error::UnknownArchitecture { .. }) => {}
            Err(error) => {
                tracing::warn!("only the tensors are used, without their class names: {error}")
            }
        }
        Ok(saved)
    }

    fn of(weights: WeightsFile) -> Self {
        Self { config: weights.config(), categories: weights.categories(), weights }
    }

    fn read_hub_layout(&mut self, source: &Path) -> Result<()> {
        if self.config.is_none()
            && let Some((model, categories)) = hub_layout::describe(source)?
        {
            if let Some(restack) = model.restack {
                let name = self.weights.path.to_string_lossy();
                let bytes = restack(self.weights.checkpoint.load()?, &model.config)?.to_bytes()?;
                self.weights.checkpoint = Checkpoint::from_bytes(&name, bytes)?;
            }
            (self.config, self.categories) = (Some(model.config), Some(categories));
            (self.weights.renames, self.weights.usual_threshold) =
                (model.renames, Some(model.threshold));
        }
        Ok(())
    }

    /// The input size at which it was trained.
    pub fn input_size(&self) -> Option<Size> {
        let size = &self.config.as_ref()?["eval_spatial_size"];
        let [height, width] = Deserialize::deserialize(size).ok()?;
        Some(Size::new(width, height))
    }
}
