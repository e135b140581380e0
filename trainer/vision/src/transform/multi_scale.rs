//! Batch transforms that choose one size for all the images of a batch.

use railkit_sampler::Rng;
use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{OPENCV_INTERPOLATIONS, chance, require_share, require_sides, uniform};
use super::mix::blend;
use super::{BatchContext, BoxError, Context, Extent, Transform};
use crate::error::{require, require_side};
use crate::{Interpolation, Result, Sample, Size};

/// The collation of RT-DETR, D-FINE and DEIM: resizes each batch to a size drawn for its step, and
/// may blend each of its images with the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BatchImageCollateFunction {
    /// The sizes to choose from; with none, batches stay as they are.
    pub scales: Option<Vec<Extent>>,
    /// From this epoch on, counted from 0, batches stay as they are.
    pub stop_epoch: Option<u64>,
    /// D-FINE's middle size; the others lie within a quarter of it, in steps of 32.
    pub base_size: u32,
    /// Makes D-FINE's sizes the choices, with the middle one this many times.
    pub base_size_repeat: Option<usize>,
    /// How new pixels are computed.
    pub interpolation: Interpolation,
    /// The probability that a batch is blended. All objects of both images keep their full weight.
    pub mixup_prob: f32,
    /// The first epoch with blending, and the first without it again.
    pub mixup_epochs: [u64; 2],
    /// Makes no difference, as in D-FINE, whose average never reads it.
    pub ema_restart_decay: Option<f64>,
}

impl Default for BatchImageCollateFunction {
    fn default() -> Self {
        Self {
            scales: None,
            stop_epoch: None,
            base_size: 640,
            base_size_repeat: None,
            interpolation: Interpolation::Nearest,
            mixup_prob: 0.0,
            mixup_epochs: [0; 2],
            ema_restart_decay: None,
        }
    }
}

impl BatchImageCollateFunction {
    /// The sizes that it draws from.
    pub fn choices(&self) -> Vec<Extent> {
        let Some(repeat) = self.base_size_repeat else {
            return self.scales.clone().unwrap_or_default();
        };
        let (least, most) = (self.base_size * 3 / 4 / 32 * 32, self.base_size * 5 / 4 / 32 * 32);
        let steps = (0..(self.base_size - least) / 32)
            .flat_map(|step| [least + 32 * step, most - 32 * step]);
        steps.chain(std::iter::repeat_n(self.base_size, repeat)).map(Extent::Side).collect()
    }

    fn resize(&self, samples: &mut [Sample], epoch: u64, rng: &mut Rng) -> Result<(), BoxError> {
        let is_on = self.stop_epoch.is_none_or(|stop| epoch < stop);
        if let Some(extent) = self.choices().choose(rng).filter(|_| is_on) {
            samples
                .iter_mut()
                .try_for_each(|sample| sample.resize(extent.size(), self.interpolation))?;
        }
        Ok(())
    }

    fn mix(&self, samples: &mut [Sample], epoch: u64, rng: &mut Rng) -> Result<()> {
        let [start, end] = self.mixup_epochs;
        if samples.len() < 2 || !(start..end).contains(&epoch) || !chance(rng, self.mixup_prob) {
            return Ok(());
        }
        let (own, mut partners) = (uniform(rng, [0.45, 0.55]), samples.to_vec());
        partners.rotate_right(1);
        samples.iter_mut().zip(partners).try_for_each(|(sample, other)| blend(sample, other, own))
    }
}

impl Transform for BatchImageCollateFunction {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        self.resize(std::slice::from_mut(sample), context.epoch(), context.rng())
    }

    fn apply_batch(
        &self,
        samples: &mut [Sample],
        context: &mut BatchContext,
    ) -> Result<(), BoxError> {
        self.resize(samples, context.epoch(), context.rng())?;
        Ok(self.mix(samples, context.epoch(), context.rng())?)
    }

    fn check(&self) -> Result<()> {
        let repeat = self.base_size_repeat.unwrap_or(0);
        require(repeat <= 1000, "base_size_repeat", "at most 1,000", repeat)?;
        require_share("mixup_prob", self.mixup_prob)?;
        require_side("base_size", self.base_size)?;
        self.choices().into_iter().try_for_each(|extent| extent.check("scales"))
    }
}

/// PaddleDetection's multi-scale training: resizes each batch to a square drawn for its step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomShape {
    /// The sides to choose from.
    pub sizes: Vec<u32>,
    /// Whether the interpolation is drawn too, rather than nearest.
    #[serde(default)]
    pub random_inter: bool,
    /// Makes no difference: boxes always follow the image.
    #[serde(default)]
    pub resize_box: Option<bool>,
}

impl RandomShape {
    /// The default settings for `sizes`.
    pub fn new(sizes: Vec<u32>) -> Self {
        Self { sizes, random_inter: false, resize_box: None }
    }

    fn resize(&self, samples: &mut [Sample], rng: &mut Rng) -> Result<(), BoxError> {
        let side = *self.sizes.choose(rng).ok_or("no `sizes`")?;
        let drawn = OPENCV_INTERPOLATIONS.choose(rng).filter(|_| self.random_inter);
        let interpolation = drawn.copied().unwrap_or(Interpolation::Nearest);
        Ok(samples
            .iter_mut()
            .try_for_each(|sample| sample.resize(Size::new(side, side), interpolation))?)
    }
}

impl Transform for RandomShape {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        self.resize(std::slice::from_mut(sample), context.rng())
    }

    fn apply_batch(
        &self,
        samples: &mut [Sample],
        context: &mut BatchContext,
    ) -> Result<(), BoxError> {
        self.resize(samples, context.rng())
    }

    fn check(&self) -> Result<()> {
        require_sides("sizes", &self.sizes)
    }
}

/// Pads a batch's images at the right and bottom with normalised zeros, to one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PadBatch {
    /// The sides become multiples of this, if it is above 0.
    pub pad_to_stride: i32,
    /// Whether the `im_info` field gives the padded size.
    pub use_padded_im_info: bool,
}

impl Default for PadBatch {
    fn default() -> Self {
        Self { pad_to_stride: 0, use_padded_im_info: true }
    }
}

impl PadBatch {
    fn pad(&self, samples: &mut [Sample]) {
        let stride = self.pad_to_stride.max(1).unsigned_abs();
        let Size { width, height } = Size::enclosing(samples.iter().map(Sample::size));
        for sample in samples {
            sample.padding =
                Size::new(width.next_multiple_of(stride), height.next_multiple_of(stride));
            sample.format.padded_info = self.use_padded_im_info;
        }
    }
}

impl Transform for PadBatch {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        self.pad(std::slice::from_mut(sample));
        Ok(())
    }

    fn apply_batch(&self, samples: &mut [Sample], _: &mut BatchContext) -> Result<(), BoxError> {
        self.pad(samples);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_side("pad_to_stride", self.pad_to_stride.max(1).unsigned_abs())
    }
}
