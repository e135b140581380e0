//! Turning, scaling and shifting a picture within its frame.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{ZOOMS, chance, require_range, require_share, uniform};
use super::{BoxError, Context, Fill, Transform};
use crate::error::require;
use crate::{BBox, Image, Interpolation, Result, Sample};

/// Turns and scales the picture about its middle, and shifts it, as in torchvision. A box becomes
/// the one around its turned outline, or else around its turned corners.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomAffine {
    /// The greatest angle, either way.
    pub degrees: f32,
    /// The greatest shift across and down, as shares of the image's sides.
    pub translate: [f32; 2],
    /// The least and greatest factor.
    pub scale: [f32; 2],
    /// The colour where the picture no longer reaches.
    pub fill: Fill,
    /// `nearest`, or `bilinear`, which keeps fine detail smooth.
    pub interpolation: Interpolation,
    /// An object is dropped if less than this share of its box stays in view.
    pub min_visible: f32,
    /// The probability of doing it.
    pub p: f32,
}

impl Default for RandomAffine {
    fn default() -> Self {
        Self {
            degrees: 0.0,
            translate: [0.0; 2],
            scale: [1.0; 2],
            fill: Fill::Grey(0.0),
            interpolation: Interpolation::Nearest,
            min_visible: 0.0,
            p: 1.0,
        }
    }
}

/// A turn and a scale about `from`, which lands on `to`.
#[derive(Clone, Copy)]
struct Similarity {
    from: [f32; 2],
    to: [f32; 2],
    /// The cosine and the sine, each times the scale.
    turn: [f32; 2],
}

impl Similarity {
    fn point(self, [x, y]: [f32; 2]) -> [f32; 2] {
        let ([cos, sin], [x, y]) = (self.turn, [x - self.from[0], y - self.from[1]]);
        [self.to[0] + cos * x - sin * y, self.to[1] + sin * x + cos * y]
    }

    fn inverse(self) -> Self {
        let [cos, sin] = self.turn;
        let square = cos * cos + sin * sin;
        Self { from: self.to, to: self.from, turn: [cos / square, -sin / square] }
    }

    fn image(self, image: &Image, fill: [u8; 3], is_bilinear: bool) -> Result<Image> {
        let (size, back) = (image.size(), self.inverse());
        let (old, mut new) = (image.pixels().as_chunks::<3>().0, Image::filled(size, fill)?);
        let (width, height) = (size.width as usize, size.height as usize);
        // The cast takes what lies before the first pixel to it.
        let at = |x: f32, y: f32| {
            old[(y as usize).min(height - 1) * width + (x as usize).min(width - 1)]
        };
        let between = |x: f32, y: f32| {
            let (left, top) = ((x - 0.5).floor(), (y - 0.5).floor());
            let [across, down] = [x - 0.5 - left, y - 0.5 - top];
            let rows = [top, top + 1.0].map(|y| [at(left, y), at(left + 1.0, y)]);
            std::array::from_fn(|channel| {
                let mix = |a: f32, b: f32, share: f32| a + share * (b - a);
                let [upper, lower] =
                    rows.map(|[a, b]| mix(a[channel].into(), b[channel].into(), across));
                (mix(upper, lower, down) + 0.5) as u8
            })
        };
        for (row, pixels) in new.rgb_mut().chunks_mut(width).enumerate() {
            for (column, pixel) in pixels.iter_mut().enumerate() {
                let [x, y] = back.point([column as f32 + 0.5, row as f32 + 0.5]);
                if (0.0..width as f32).contains(&x) && (0.0..height as f32).contains(&y) {
                    *pixel = if is_bilinear { between(x, y) } else { at(x, y) };
                }
            }
        }
        Ok(new)
    }
}

impl Transform for RandomAffine {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let (rng, frame) = (context.rng(), BBox::from(sample.size()));
        // Certainty draws nothing, so that a mosaic's draws stay those of stored runs.
        if self.p < 1.0 && !chance(rng, self.p) {
            return Ok(());
        }
        let (sin, cos) = uniform(rng, [-self.degrees, self.degrees]).to_radians().sin_cos();
        let (scale, from) = (uniform(rng, self.scale), frame.center());
        let to = [0, 1].map(|axis| {
            let most = self.translate[axis] * 2.0 * from[axis];
            from[axis] + uniform(rng, [-most, most]).round()
        });
        let motion = Similarity { from, to, turn: [cos * scale, sin * scale] };
        let is_bilinear = self.interpolation == Interpolation::Bilinear;
        sample.image = motion.image(&sample.image, self.fill.bytes(), is_bilinear)?;
        for object in &mut sample.target.objects {
            let BBox { x0, y0, x1, y1 } = object.bbox;
            let corners = [[x0, y0], [x1, y0], [x0, y1], [x1, y1]].map(|it| motion.point(it));
            object.polygons.iter_mut().flatten().for_each(|corner| *corner = motion.point(*corner));
            let outline = if object.polygons.is_empty() {
                corners.to_vec()
            } else {
                object.polygons.concat()
            };
            let around = |it: BBox, [x, y]: [f32; 2]| {
                BBox::new(it.x0.min(x), it.y0.min(y), it.x1.max(x), it.y1.max(y))
            };
            object.bbox =
                outline.into_iter().fold(BBox::new(f32::MAX, f32::MAX, f32::MIN, f32::MIN), around);
        }
        sample.keep_visible(frame, self.min_visible);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require((0.0..=180.0).contains(&self.degrees), "degrees", "from 0 to 180", self.degrees)?;
        self.translate.into_iter().try_for_each(|share| require_share("translate", share))?;
        let is_known =
            matches!(self.interpolation, Interpolation::Nearest | Interpolation::Bilinear);
        require(is_known, "interpolation", "nearest or bilinear", self.interpolation)?;
        require_share("min_visible", self.min_visible)?;
        require_share("p", self.p)?;
        require_range("scale", self.scale, ZOOMS)
    }
}
