//! Bringing an image to a set size.

use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{OPENCV_INTERPOLATIONS, require_sides, scaled, spare};
use super::{BoxError, Context, Extent, Fill, OneOrMany, Transform};
use crate::error::{require, require_side};
use crate::{Interpolation, Preparation, Result, Sample, Size};

/// Stretches to `[height, width]`, or scales the shorter side to one length, as in torchvision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Resize {
    /// `[height, width]`, or the shorter side's length.
    pub size: Extent,
    /// With one length: the limit of the longer side.
    #[serde(default)]
    pub max_size: Option<u32>,
    /// How new pixels are computed.
    #[serde(default)]
    pub interpolation: Interpolation,
    /// Only `true` is possible: shrinking always antialiases.
    #[serde(default)]
    pub antialias: Option<bool>,
}

impl Resize {
    /// The default settings for `size`.
    pub fn new(size: impl Into<Extent>) -> Self {
        Self {
            size: size.into(),
            max_size: None,
            interpolation: Interpolation::default(),
            antialias: None,
        }
    }
}

impl Transform for Resize {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let Extent::Side(side) = self.size else {
            return Ok(sample.resize(self.size.size(), self.interpolation)?);
        };
        let Size { width, height } = sample.size();
        // Each step rounds down, as torchvision's do.
        let share = |a: u32, b: u32, c: u32| {
            (u64::from(a) * u64::from(b) / u64::from(c.max(1))).clamp(1, u32::MAX.into()) as u32
        };
        let (mut short, mut long) = (side, share(side, width.max(height), width.min(height)));
        if let Some(limit) = self.max_size.filter(|&limit| long > limit) {
            (short, long) = (share(limit, short, long), limit);
        }
        let size = if width <= height { Size::new(short, long) } else { Size::new(long, short) };
        Ok(sample.resize(size, self.interpolation)?)
    }

    fn check(&self) -> Result<()> {
        require(self.antialias != Some(false), "antialias", "true", false)?;
        self.max_size.map_or(Ok(()), |side| require_side("max_size", side))?;
        self.size.check("size")
    }

    fn preparation(&self) -> Option<Preparation> {
        let (max_length, interpolation) = (self.max_size, self.interpolation);
        Some(match self.size {
            Extent::Side(length) => Preparation::ShorterSide { length, max_length, interpolation },
            _ => Preparation::Stretch { size: self.size.size(), interpolation },
        })
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Scales an image to fit a size without distortion, and fills the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Letterbox {
    /// `[height, width]`, or a square's side.
    pub size: Extent,
    /// The colour of the border.
    #[serde(default = "Letterbox::default_fill")]
    pub fill: Fill,
    /// Whether the image lies in the middle, rather than at the top left.
    #[serde(default)]
    pub center: bool,
    /// How new pixels are computed.
    #[serde(default)]
    pub interpolation: Interpolation,
}

impl Letterbox {
    /// The default settings for `size`.
    pub fn new(size: impl Into<Extent>) -> Self {
        Self {
            size: size.into(),
            fill: Self::default_fill(),
            center: false,
            interpolation: Interpolation::default(),
        }
    }

    fn default_fill() -> Fill {
        Fill::NEUTRAL
    }
}

impl Transform for Letterbox {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let (from, size) = (sample.size(), self.size.size());
        let factor = f32::min(
            size.width as f32 / from.width as f32,
            size.height as f32 / from.height as f32,
        );
        sample.resize(scaled(from, [factor; 2]), self.interpolation)?;
        let origin =
            if self.center { spare(sample.size(), size).map(|spare| spare / 2) } else { [0, 0] };
        Ok(sample.window(origin, size, self.fill.bytes(), 0.0)?)
    }

    fn check(&self) -> Result<()> {
        self.size.check("size")
    }

    fn preparation(&self) -> Option<Preparation> {
        let Self { size, fill, center, interpolation } = self.clone();
        Some(Preparation::Letterbox {
            size: size.size(),
            fill: fill.bytes(),
            center,
            interpolation,
        })
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// PaddleDetection's resize: to a square, or with `max_size` by the shorter side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ResizeImage {
    /// The length, or several to choose from for each sample.
    pub target_size: OneOrMany<u32>,
    /// The limit of the longer side; 0 stretches to a square.
    #[serde(default)]
    pub max_size: u32,
    /// OpenCV's code: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos.
    #[serde(default = "ResizeImage::default_interp")]
    pub interp: usize,
    /// Makes no difference: there is one resizer.
    #[serde(default)]
    pub use_cv2: Option<bool>,
    /// Makes no difference: boxes always follow the image.
    #[serde(default)]
    pub resize_box: Option<bool>,
}

impl ResizeImage {
    /// The default settings for `target_size`.
    pub fn new(target_size: OneOrMany<u32>) -> Self {
        Self {
            target_size,
            max_size: 0,
            interp: Self::default_interp(),
            use_cv2: None,
            resize_box: None,
        }
    }

    fn default_interp() -> usize {
        1
    }
}

impl Transform for ResizeImage {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let side = *self.target_size.as_slice().choose(context.rng()).ok_or("no `target_size`")?;
        let size = match self.max_size {
            0 => Size::new(side, side),
            limit => by_shorter_side(sample.size(), side, limit),
        };
        Ok(sample.resize(size, opencv_interpolation(self.interp)?)?)
    }

    fn check(&self) -> Result<()> {
        opencv_interpolation(self.interp)?;
        require_side("max_size", self.max_size.max(1))?;
        require_sides("target_size", self.target_size.as_slice())
    }

    fn preparation(&self) -> Option<Preparation> {
        let &[length] = self.target_size.as_slice() else { return None };
        let interpolation = opencv_interpolation(self.interp).ok()?;
        Some(match self.max_size {
            0 => Preparation::Stretch { size: Size::new(length, length), interpolation },
            limit => Preparation::ShorterSide { length, max_length: Some(limit), interpolation },
        })
    }

    fn is_fixed(&self) -> bool {
        self.target_size.as_slice().len() == 1
    }
}

/// The size whose shorter side is `side`, or less if the longer one would pass `limit`.
pub(super) fn by_shorter_side(size: Size, side: u32, limit: u32) -> Size {
    let (short, long) = (size.width.min(size.height) as f32, size.width.max(size.height) as f32);
    scaled(size, [f32::min(side as f32 / short, limit as f32 / long); 2])
}

pub(super) fn opencv_interpolation(code: usize) -> Result<Interpolation> {
    require(code < OPENCV_INTERPOLATIONS.len(), "interp", "0 to 4", code)?;
    Ok(OPENCV_INTERPOLATIONS[code])
}
