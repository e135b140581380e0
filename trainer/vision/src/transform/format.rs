//! Transforms that say in what form the result is wanted. Most only leave a note on the sample.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BoxError, Context, Transform};
use crate::error::require;
use crate::{BoxFormat, Result, Sample};

const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];
const BGR: [usize; 3] = [2, 1, 0];
const MAX_ROWS: usize = 100_000;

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

/// PaddleDetection's scaling and `Normalize` in one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NormalizeImage {
    /// Each channel's mean.
    pub mean: [f32; 3],
    /// Each channel's standard deviation.
    pub std: [f32; 3],
    /// Whether values are divided by 255 first.
    pub is_scale: bool,
    /// Makes no difference: the layout is known.
    pub is_channel_first: bool,
}

impl Default for NormalizeImage {
    fn default() -> Self {
        Self { mean: IMAGENET_MEAN, std: [1.0; 3], is_scale: true, is_channel_first: true }
    }
}

impl Transform for NormalizeImage {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let unit = if self.is_scale { 255.0 } else { 1.0 };
        sample.normalization = sample
            .normalization
            .standardized([0.0; 3], [unit; 3])
            .standardized(self.mean, self.std);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        Normalize { mean: self.mean, std: self.std }.check()
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// PaddleDetection's first step. Images arrive decoded, so only the channel order is left to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DecodeImage {
    /// Whether the channels are RGB, rather than BGR.
    pub to_rgb: bool,
    /// Makes no difference: partners are decoded when they are used.
    pub with_mixup: bool,
    /// Makes no difference: partners are decoded when they are used.
    pub with_cutmix: bool,
}

impl Default for DecodeImage {
    fn default() -> Self {
        Self { to_rgb: true, with_mixup: false, with_cutmix: false }
    }
}

impl Transform for DecodeImage {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        if !self.to_rgb {
            sample.reorder_channels(BGR);
        }
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Chooses the image's layout and channel order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permute {
    /// Whether the channels are reversed.
    pub to_bgr: bool,
    /// Whether the `image` field is `[channel, row, column]`.
    pub channel_first: bool,
}

impl Default for Permute {
    fn default() -> Self {
        Self { to_bgr: true, channel_first: true }
    }
}

impl Transform for Permute {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        if self.to_bgr {
            sample.reorder_channels(BGR);
        }
        sample.format.channels_first = self.channel_first;
        Ok(())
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

/// Makes the `gt_bbox` field shares of the image's size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NormalizeBox {}

impl Transform for NormalizeBox {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        sample.format.normalized = true;
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Makes the `gt_bbox` field the centre, width and height.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct BboxXYXY2XYWH {}

impl Transform for BboxXYXY2XYWH {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        sample.format.boxes = BoxFormat::Cxcywh;
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Pads the fields of objects with zeros, or cuts them, to one length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PadBox {
    /// The number of rows.
    pub num_max_boxes: usize,
}

impl Default for PadBox {
    fn default() -> Self {
        Self { num_max_boxes: 50 }
    }
}

impl Transform for PadBox {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        sample.format.rows = Some(self.num_max_boxes);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let rows = self.num_max_boxes;
        require((1..=MAX_ROWS).contains(&rows), "num_max_boxes", "1 to 100,000", rows)
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
