//! Keeping a part of the image.

use railkit_sampler::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{
    aspect_ratio, log_uniform, random_origin, require_range, scaled, spare, uniform,
};
use super::{BoxError, Context, Extent, Transform};
use crate::{BBox, Interpolation, Object, Preparation, Result, Sample, Size};

/// The limits of a crop's aspect ratio and of its share of the image.
pub(super) const ASPECTS: [f32; 2] = [0.01, 100.0];
pub(super) const SCALES: [f32; 2] = [0.001, 1.0];

/// A part of an image.
#[derive(Clone, Copy)]
pub(super) struct Crop {
    origin: [i64; 2],
    size: Size,
}

impl Crop {
    /// A part of `size` at a random place in an image of the size `whole`.
    pub fn anywhere(rng: &mut Rng, whole: Size, size: Size) -> Self {
        Self { origin: random_origin(rng, whole, size), size }
    }

    pub fn frame(self) -> BBox {
        let [x, y] = self.origin.map(|at| at as f32);
        BBox::new(x, y, x + self.size.width as f32, y + self.size.height as f32)
    }

    pub fn holds_center(self, object: &Object) -> bool {
        let (frame, [x, y]) = (self.frame(), object.bbox.center());
        frame.x0 < x && x < frame.x1 && frame.y0 < y && y < frame.y1
    }

    /// Crops, and keeps the objects whose centres lie inside.
    pub fn cut(self, sample: &mut Sample) -> Result<(), BoxError> {
        sample.target.objects.retain(|object| self.holds_center(object));
        Ok(sample.window(self.origin, self.size, [0; 3], 0.0)?)
    }
}

/// Crops a random share of the area and stretches it to a size, as for ImageNet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomResizedCrop {
    /// `[height, width]`, or a square's side.
    pub size: Extent,
    /// The least and greatest share of the area.
    #[serde(default = "RandomResizedCrop::default_scale")]
    pub scale: [f32; 2],
    /// The least and greatest ratio of the crop's width to its height.
    #[serde(default = "RandomResizedCrop::default_ratio")]
    pub ratio: [f32; 2],
    /// How new pixels are computed.
    #[serde(default)]
    pub interpolation: Interpolation,
}

impl RandomResizedCrop {
    /// The default settings for `size`.
    pub fn new(size: impl Into<Extent>) -> Self {
        Self {
            size: size.into(),
            scale: Self::default_scale(),
            ratio: Self::default_ratio(),
            interpolation: Interpolation::default(),
        }
    }

    fn default_scale() -> [f32; 2] {
        [0.08, 1.0]
    }

    fn default_ratio() -> [f32; 2] {
        [0.75, 4.0 / 3.0]
    }
}

impl Transform for RandomResizedCrop {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        const TRIALS: usize = 10;
        let (rng, whole) = (context.rng(), sample.size());
        let mut sizes = (0..TRIALS).map(|_| {
            let (area, aspect) =
                (whole.area() as f32 * uniform(rng, self.scale), log_uniform(rng, self.ratio));
            scaled(Size::new(1, 1), [(area * aspect).sqrt(), (area / aspect).sqrt()])
        });
        let crop = match sizes.find(|size| size.width <= whole.width && size.height <= whole.height)
        {
            Some(size) => Crop::anywhere(rng, whole, size),
            None => {
                let aspect = aspect_ratio(whole);
                let size = scaled(
                    whole,
                    [(self.ratio[1] / aspect).min(1.0), (aspect / self.ratio[0]).min(1.0)],
                );
                Crop { origin: spare(whole, size).map(|spare| spare / 2), size }
            }
        };
        crop.cut(sample)?;
        Ok(sample.resize(self.size.size(), self.interpolation)?)
    }

    fn check(&self) -> Result<()> {
        require_range("scale", self.scale, SCALES)?;
        require_range("ratio", self.ratio, ASPECTS)?;
        self.size.check("size")
    }
}

/// Keeps the middle, with a black border if the image is too small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CenterCrop {
    /// `[height, width]`, or a square's side.
    pub size: Extent,
}

impl CenterCrop {
    /// The default settings for `size`.
    pub fn new(size: impl Into<Extent>) -> Self {
        Self { size: size.into() }
    }
}

impl Transform for CenterCrop {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        // torchvision rounds a crop's half pixel to even, and a border's towards zero.
        let half = |spare: i64| {
            if spare < 0 { spare / 2 } else { (spare as f64 / 2.0).round_ties_even() as i64 }
        };
        let size = self.size.size();
        Ok(sample.window(spare(sample.size(), size).map(half), size, [0; 3], 0.0)?)
    }

    fn check(&self) -> Result<()> {
        self.size.check("size")
    }

    fn preparation(&self) -> Option<Preparation> {
        Some(Preparation::CenterCrop { size: self.size.size() })
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
