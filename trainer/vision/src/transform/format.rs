//! Transforms that say in what form the result is wanted. Most only leave a note on the sample.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BoxError, Context, Transform};
use crate::error::require;
use crate::{BoxFormat, Result, Sample};

pub(super) const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

/// The type of a converted image's values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    /// The only one: a network chooses its own precision.
    #[default]
    Float32,
}

/// Turns bytes into floats, channels first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConvertPILImage {
    /// The type of the values.
    pub dtype: Dtype,
    /// Whether they run from 0 to 1, rather than to 255.
    pub scale: bool,
}

impl Default for ConvertPILImage {
    fn default() -> Self {
        Self { dtype: Dtype::Float32, scale: true }
    }
}

impl Transform for ConvertPILImage {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        if self.scale {
            sample.normalization = sample.normalization.standardized([0.0; 3], [255.0; 3]);
        }
        sample.format.channels_first = true;
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Computes `(value - mean) / std`, by default with ImageNet's figures. It follows `ConvertPILImage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Normalize {
    /// Each channel's mean.
    pub mean: [f32; 3],
    /// Each channel's standard deviation.
    pub std: [f32; 3],
}

impl Default for Normalize {
    fn default() -> Self {
        Self { mean: IMAGENET_MEAN, std: IMAGENET_STD }
    }
}

impl Transform for Normalize {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        // torchvision refuses bytes too; shares applied to them would train badly and say nothing.
        if sample.normalization.scale == [1.0; 3] && self.std.iter().all(|&std| std < 1.0) {
            return Err("the values still run to 255; put `ConvertPILImage` before it".into());
        }
        sample.normalization = sample.normalization.standardized(self.mean, self.std);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require(self.mean.iter().all(|mean| mean.is_finite()), "mean", "finite", self.mean)?;
        require(self.std.iter().all(|&std| std > 0.0), "std", "above 0", self.std)
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Chooses the form of the `gt_bbox` field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConvertBoxes {
    /// What a box's four numbers are.
    pub fmt: BoxFormat,
    /// Whether they are shares of the image's size.
    pub normalize: bool,
}

impl Transform for ConvertBoxes {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        sample.format.boxes = self.fmt;
        sample.format.normalized = self.normalize;
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
