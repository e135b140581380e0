//! From the model that a user names to its weights, its config and its classes.

use std::path::Path;

use railkit_vision::{Category, Size};
use serde::Deserialize;
use serde_json::Value;

use super::file::WeightsFile;
use crate::error::Result;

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
    /// all start here, so this is where another way to store a model is translated.
    pub fn open(model: impl AsRef<Path>) -> Result<Self> {
        let weights = WeightsFile::open(model)?;
        Ok(Self { config: weights.config(), categories: weights.categories(), weights })
    }

    /// The input size at which it was trained.
    pub fn input_size(&self) -> Option<Size> {
        let size = &self.config.as_ref()?["eval_spatial_size"];
        let [height, width] = Deserialize::deserialize(size).ok()?;
        Some(Size::new(width, height))
    }
}
