//! Further copies of an image at other scales, for PaddleDetection's multi-scale testing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::require_side;
use crate::transform::resize::{by_shorter_side, opencv_interpolation};
use crate::transform::{BoxError, Context, PadBatch, Transform};
use crate::{Preparation, Result, Sample};

/// Resizes the image, and adds the fields `image_flip`, `image_scale_0`, `image_flip_scale_0`, ...
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MultiscaleTestResize {
    /// The shorter side of `image` and `image_flip`.
    pub origin_target_size: u32,
    /// The limit of their longer side.
    pub origin_max_size: u32,
    /// The shorter sides of the further scales.
    pub target_size: Vec<u32>,
    /// The limit of their longer sides.
    pub max_size: u32,
    /// OpenCV's code: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos.
    pub interp: usize,
    /// Whether each scale has a mirror image too.
    pub use_flip: bool,
}

impl Default for MultiscaleTestResize {
    fn default() -> Self {
        Self {
            origin_target_size: 800,
            origin_max_size: 1333,
            target_size: Vec::new(),
            max_size: 2000,
            interp: 1,
            use_flip: true,
        }
    }
}

impl Transform for MultiscaleTestResize {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let interpolation = opencv_interpolation(self.interp)?;
        let at = |side, limit| -> Result<Sample> {
            let mut copy = sample.clone();
            copy.resize(by_shorter_side(sample.size(), side, limit), interpolation)?;
            Ok(copy)
        };
        let mut main = at(self.origin_target_size, self.origin_max_size)?;
        let mut scales = vec![(String::new(), main.clone())];
        for (number, &side) in self.target_size.iter().enumerate() {
            scales.push((format!("_scale_{number}"), at(side, self.max_size)?));
        }
        for (suffix, mut copy) in scales {
            if !suffix.is_empty() {
                main.views.push((format!("image{suffix}"), copy.clone()));
            }
            if self.use_flip {
                copy.flip_horizontally();
                main.views.push((format!("image_flip{suffix}"), copy));
            }
        }
        *sample = main;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        opencv_interpolation(self.interp)?;
        require_side("origin_target_size", self.origin_target_size)?;
        require_side("origin_max_size", self.origin_max_size)?;
        require_side("max_size", self.max_size)?;
        self.target_size.iter().try_for_each(|&side| require_side("target_size", side))
    }

    fn preparation(&self) -> Option<Preparation> {
        Some(Preparation::ShorterSide {
            length: self.origin_target_size,
            max_length: Some(self.origin_max_size),
            interpolation: opencv_interpolation(self.interp).ok()?,
        })
    }
}

/// Pads the image and each of its further scales on its own, as `PadBatch` would.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PadMultiScaleTest {
    /// The sides become multiples of this, if it is above 0.
    pub pad_to_stride: i32,
}

impl PadMultiScaleTest {
    fn padding(&self) -> PadBatch {
        PadBatch { pad_to_stride: self.pad_to_stride, use_padded_im_info: true }
    }
}

impl Transform for PadMultiScaleTest {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        for (_, view) in &mut sample.views {
            self.padding().apply(view, context)?;
        }
        self.padding().apply(sample, context)
    }

    fn check(&self) -> Result<()> {
        self.padding().check()
    }
}
