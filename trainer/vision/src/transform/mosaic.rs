//! Four samples side by side in one picture.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{chance, random_origin, require_share, uniform};
use super::mix::{merge, paste_sample};
use super::{BoxError, Context, Extent, Fill, RandomAffine, Resize, Transform};
use crate::{Image, Result, Sample, Size, Target};

/// Cuts the frame in four at a random point, and shows a random part of another image in three.
///
/// Objects keep their scale, so bring the images to one size first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Mosaic {
    /// The probability of doing it.
    pub p: f32,
    /// The colour of the border.
    pub fill: Fill,
    /// An object is dropped if less than this share of its box stays in view.
    pub min_visible: f32,
}

impl Default for Mosaic {
    fn default() -> Self {
        Self { p: 1.0, fill: Fill::NEUTRAL, min_visible: 0.25 }
    }
}

impl Transform for Mosaic {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let whole = sample.size();
        if !chance(context.rng(), self.p) || whole.width.min(whole.height) < 2 {
            return Ok(());
        }
        let [left, top] = [whole.width, whole.height].map(|side| {
            ((side as f32 * uniform(context.rng(), [0.25, 0.75])) as u32).clamp(1, side - 1)
        });
        let (right, bottom) = (whole.width - left, whole.height - top);
        let tiles = [
            ([0, 0], left, top),
            ([left, 0], right, top),
            ([0, top], left, bottom),
            ([left, top], right, bottom),
        ];
        let (mut image, mut target, mut covered) =
            (Image::filled(whole, [0; 3])?, Target::default(), 0);
        for (at, width, height) in tiles {
            let other = if at == [0, 0] { None } else { context.other()? };
            let (mut tile, size) =
                (other.unwrap_or_else(|| sample.clone()), Size::new(width, height));
            let origin = random_origin(context.rng(), tile.size(), size);
            tile.window(origin, size, self.fill.bytes(), self.min_visible)?;
            covered += size.area();
            let labels = paste_sample(&mut image, tile, at.map(i64::from));
            merge(&mut target, labels, size.area() as f32 / covered as f32);
        }
        sample.replace(image, target);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_share("min_visible", self.min_visible)?;
        require_share("p", self.p)
    }
}

/// DEIM's `Mosaic`: four whole images in a square, which is then turned, scaled and shifted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AffineMosaic {
    /// Each image's shorter side, or its `[height, width]`.
    pub output_size: Extent,
    /// The limit of each image's longer side.
    pub max_size: Option<u32>,
    /// The greatest angle, in degrees either way.
    pub rotation_range: f32,
    /// The greatest shift across and down, as shares of the sides.
    pub translation_range: [f32; 2],
    /// The least and greatest factor.
    pub scaling_range: [f32; 2],
    /// The probability of doing it.
    pub probability: f32,
    /// The colour around the square.
    pub fill_value: Fill,
}

impl Default for AffineMosaic {
    fn default() -> Self {
        Self {
            output_size: Extent::Side(320),
            max_size: None,
            rotation_range: 0.0,
            translation_range: [0.1; 2],
            scaling_range: [0.5, 1.5],
            probability: 1.0,
            fill_value: Fill::NEUTRAL,
        }
    }
}

impl AffineMosaic {
    fn resize(&self) -> Resize {
        Resize { max_size: self.max_size, ..Resize::new(self.output_size) }
    }

    fn affine(&self) -> RandomAffine {
        RandomAffine {
            degrees: self.rotation_range,
            translate: self.translation_range,
            scale: self.scaling_range,
            fill: self.fill_value,
            ..RandomAffine::default()
        }
    }
}

impl Transform for AffineMosaic {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        if !chance(context.rng(), self.probability) {
            return Ok(());
        }
        let mut tiles = vec![sample.clone()];
        for _ in 1..4 {
            tiles.push(context.other()?.unwrap_or_else(|| sample.clone()));
        }
        tiles.iter_mut().try_for_each(|tile| self.resize().apply(tile, context))?;
        let Size { width, height } = Size::enclosing(tiles.iter().map(Sample::size));
        sample.replace(Image::filled(Size::new(2 * width, 2 * height), [0; 3])?, Target::default());
        for (number, tile) in (0..).zip(tiles) {
            let at = [number % 2 * width, number / 2 * height].map(i64::from);
            let labels = paste_sample(&mut sample.image, tile, at);
            merge(&mut sample.target, labels, 1.0 / (number + 1) as f32);
        }
        self.affine().apply(sample, context)
    }

    fn check(&self) -> Result<()> {
        require_share("probability", self.probability)?;
        self.resize().check()?;
        self.affine().check()
    }
}
