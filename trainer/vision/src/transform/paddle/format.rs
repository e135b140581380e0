//! The channel order, normalisation, box format and padding of the fields.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::transform::format::IMAGENET_MEAN;
use crate::transform::{BoxError, Context, Normalize, Transform};
use crate::{BoxFormat, Result, Sample};

const BGR: [usize; 3] = [2, 1, 0];
const MAX_ROWS: usize = 100_000;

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
