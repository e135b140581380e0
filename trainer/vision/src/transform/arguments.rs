//! The kinds of value that several transforms take, their checks, and draws from them.

use railkit_sampler::Rng;
use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{require, require_side};
use crate::{Interpolation, Result, Size};

/// The limits of a factor by which an image is scaled.
pub(super) const ZOOMS: [f32; 2] = [MAX_ZOOM.recip(), MAX_ZOOM];
pub(super) const MAX_ZOOM: f32 = 16.0;

/// OpenCV's interpolation codes, in order.
pub(super) const OPENCV_INTERPOLATIONS: [Interpolation; 5] = [
    Interpolation::Nearest,
    Interpolation::Bilinear,
    Interpolation::Bicubic,
    Interpolation::Area,
    Interpolation::Lanczos,
];

/// One length, or `[height, width]` as in torchvision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Extent {
    /// One length.
    Side(u32),
    /// The height, then the width.
    HeightWidth([u32; 2]),
}

impl Extent {
    /// The size, with one length taken as a square's.
    pub fn size(self) -> Size {
        match self {
            Self::Side(side) => Size::new(side, side),
            Self::HeightWidth([height, width]) => Size::new(width, height),
        }
    }

    pub(super) fn check(self, key: &'static str) -> Result<()> {
        require_side(key, self.size().width)?;
        require_side(key, self.size().height)
    }
}

impl From<Size> for Extent {
    fn from(size: Size) -> Self {
        Self::HeightWidth([size.height, size.width])
    }
}

/// A grey level or an RGB colour, from 0 to 255.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Fill {
    /// The same value in each channel.
    Grey(f32),
    /// Red, green and blue.
    Rgb([f32; 3]),
}

impl Fill {
    /// Near the mean of natural images, so that borders are close to zero once normalised.
    pub(super) const NEUTRAL: Self = Self::Grey(114.0);

    /// Fractions are cut off, as numpy does in the originals.
    pub(super) fn bytes(self) -> [u8; 3] {
        match self {
            Self::Grey(level) => [level as u8; 3],
            Self::Rgb(color) => color.map(|level| level as u8),
        }
    }
}

/// A value, or a list of them to choose from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMany<T> {
    /// Always this value.
    One(T),
    /// One of these.
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    /// All the choices.
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

pub(super) fn require_sides(key: &'static str, sides: &[u32]) -> Result<()> {
    require(!sides.is_empty(), key, "one length or more", sides)?;
    sides.iter().try_for_each(|&side| require_side(key, side))
}

pub(super) fn require_share(key: &'static str, share: f32) -> Result<()> {
    require((0.0..=1.0).contains(&share), key, "between 0 and 1", share)
}

pub(super) fn require_range(
    key: &'static str,
    range: [f32; 2],
    [least, most]: [f32; 2],
) -> Result<()> {
    let holds = least <= range[0] && range[0] <= range[1] && range[1] <= most;
    require(holds, key, &format!("a rising range within {least} and {most}"), range)
}

pub(super) fn chance(rng: &mut Rng, probability: f32) -> bool {
    rng.random::<f32>() < probability
}

pub(super) fn uniform(rng: &mut Rng, [low, high]: [f32; 2]) -> f32 {
    low + rng.random::<f32>() * (high - low)
}

/// A factor that is as likely to halve as to double.
pub(super) fn log_uniform(rng: &mut Rng, range: [f32; 2]) -> f32 {
    uniform(rng, range.map(f32::ln)).exp()
}

/// The corner of a `window` that lies in `image`, or around it along a side where it is larger.
pub(super) fn random_origin(rng: &mut Rng, image: Size, window: Size) -> [i64; 2] {
    spare(image, window).map(|spare| rng.random_range(spare.min(0)..=spare.max(0)))
}

/// By how much `image` is wider and higher than `window`.
pub(super) fn spare(image: Size, window: Size) -> [i64; 2] {
    [(image.width, window.width), (image.height, window.height)]
        .map(|(a, b)| i64::from(a) - i64::from(b))
}

/// The width over the height.
pub(super) fn aspect_ratio(size: Size) -> f32 {
    size.width as f32 / size.height as f32
}

/// `size` times a factor for each side, rounded to at least one pixel.
pub(super) fn scaled(size: Size, [x, y]: [f32; 2]) -> Size {
    let side =
        |length: u32, factor: f32| ((length as f32 * factor).round_ties_even() as u32).max(1);
    Size::new(side(size.width, x), side(size.height, y))
}
