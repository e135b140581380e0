//! Making objects smaller or larger, with a border where the image no longer reaches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{
    MAX_ZOOM, ZOOMS, chance, log_uniform, random_origin, require_range, require_share, scaled,
    uniform,
};
use super::{BoxError, Context, Fill, Transform};
use crate::{Interpolation, Result, Sample};

/// Scale jitter: zooms in or out at a random place, and keeps the image's size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomZoom {
    /// The least and greatest factor.
    pub scale: [f32; 2],
    /// The greatest further shift, as a share of the image's size.
    pub shift: f32,
    /// The colour of the border.
    pub fill: Fill,
    /// An object is dropped if less than this share of its box stays in view.
    pub min_visible: f32,
    /// The probability of doing it.
    pub p: f32,
}

impl Default for RandomZoom {
    fn default() -> Self {
        Self { scale: [0.75, 1.33], shift: 0.0, fill: Fill::NEUTRAL, min_visible: 0.25, p: 1.0 }
    }
}

impl Transform for RandomZoom {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let (rng, size) = (context.rng(), sample.size());
        if !chance(rng, self.p) {
            return Ok(());
        }
        sample.resize(scaled(size, [log_uniform(rng, self.scale); 2]), Interpolation::Bilinear)?;
        let [x, y] = random_origin(rng, sample.size(), size);
        let mut shift =
            |side: u32| (uniform(rng, [-self.shift, self.shift]) * side as f32).round() as i64;
        let origin = [x + shift(size.width), y + shift(size.height)];
        Ok(sample.window(origin, size, self.fill.bytes(), self.min_visible)?)
    }

    fn check(&self) -> Result<()> {
        require_range("scale", self.scale, ZOOMS)?;
        require_share("shift", self.shift)?;
        require_share("min_visible", self.min_visible)?;
        require_share("p", self.p)
    }
}

/// Puts the image at a random place on a larger canvas, as in SSD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomZoomOut {
    /// The colour of the canvas.
    pub fill: Fill,
    /// The least and greatest ratio of the canvas's sides to the image's.
    pub side_range: [f32; 2],
    /// The probability of doing it.
    pub p: f32,
}

impl Default for RandomZoomOut {
    fn default() -> Self {
        Self { fill: Fill::Grey(0.0), side_range: [1.0, 4.0], p: 0.5 }
    }
}

impl Transform for RandomZoomOut {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let (rng, size) = (context.rng(), sample.size());
        if chance(rng, self.p) {
            let canvas = scaled(size, [uniform(rng, self.side_range); 2]);
            sample.window(random_origin(rng, size, canvas), canvas, self.fill.bytes(), 0.0)?;
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_range("side_range", self.side_range, [1.0, MAX_ZOOM])?;
        require_share("p", self.p)
    }
}

/// PaddleDetection's name for `RandomZoomOut`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomExpand {
    /// The greatest ratio of the canvas's sides to the image's.
    pub ratio: f32,
    /// The probability of doing it.
    pub prob: f32,
    /// The colour of the canvas.
    pub fill_value: Fill,
    /// Makes no difference: polygons always follow the image.
    pub is_mask_expand: bool,
}

impl Default for RandomExpand {
    fn default() -> Self {
        Self { ratio: 4.0, prob: 0.5, fill_value: Fill::Grey(127.5), is_mask_expand: false }
    }
}

impl Transform for RandomExpand {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        RandomZoomOut { fill: self.fill_value, side_range: [1.0, self.ratio], p: self.prob }
            .apply(sample, context)
    }

    fn check(&self) -> Result<()> {
        require_range("ratio", [1.0, self.ratio], [1.0, MAX_ZOOM])?;
        require_share("prob", self.prob)
    }
}
