//! Several samples in one picture.

use railkit_sampler::Mix;
use rand::RngExt;
use rand_distr::Beta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{chance, random_origin, require_share, scaled, uniform};
use super::{BoxError, Context, Fill, Transform};
use crate::error::require;
use crate::{BBox, Image, Mapping, Result, Sample, Size, Target};

/// Cutmix drops an object of which less than this share stays in view.
const MIN_VISIBLE: f32 = 0.25;

fn require_beta(alpha: f32, beta: f32) -> Result<()> {
    require(alpha.is_normal() && alpha > 0.0, "alpha", "above 0", alpha)?;
    require(beta.is_normal() && beta > 0.0, "beta", "above 0", beta)
}

/// Pads both at the right and bottom to the size that holds either, and returns it.
pub(super) fn equalize(sample: &mut Sample, partner: &mut Sample) -> Result<Size> {
    let size = Size::enclosing([sample.size(), partner.size()]);
    sample.window([0, 0], size, [0; 3], 0.0)?;
    partner.window([0, 0], size, [0; 3], 0.0)?;
    Ok(size)
}

/// Mixes `other`, of the same size, into `image`, which keeps the share `own`.
pub(super) fn blend(image: &mut Image, other: &Image, own: f32) {
    for (value, &other) in image.pixels_mut().iter_mut().zip(other.pixels()) {
        *value = (f32::from(*value) * own + f32::from(other) * (1.0 - own) + 0.5) as u8;
    }
}

/// Adds `other`'s labels, whose image makes up `share` of the result.
pub(super) fn merge(target: &mut Target, other: Target, share: f32) {
    target.classes.iter_mut().for_each(|(_, weight)| *weight *= 1.0 - share);
    target.classes.extend(other.classes.into_iter().map(|(class, weight)| (class, weight * share)));
    target.objects.extend(other.objects);
}

/// Lays `patch` over `image` at `at`, and returns its labels as they lie there.
pub(super) fn paste_sample(image: &mut Image, mut patch: Sample, at: [i64; 2]) -> Target {
    image.paste(&patch.image, at);
    patch.move_labels(Mapping { scale: [1.0; 2], offset: at.map(|at| at as f32) });
    patch.target
}

/// Blends two images, and weights their labels alike, until the loader's `mixup_epoch`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MixupImage {
    /// The first parameter of the Beta distribution of the sample's own share.
    pub alpha: f32,
    /// The second parameter.
    pub beta: f32,
}

impl Default for MixupImage {
    fn default() -> Self {
        Self { alpha: 1.5, beta: 1.5 }
    }
}

impl Transform for MixupImage {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let Some(mut partner) = context.partner(Mix::Mixup)? else { return Ok(()) };
        let own: f32 = context.rng().sample(Beta::new(self.alpha, self.beta)?);
        equalize(sample, &mut partner)?;
        blend(&mut sample.image, &partner.image, own);
        sample.target.objects.iter_mut().for_each(|object| object.weight *= own);
        partner.target.objects.iter_mut().for_each(|object| object.weight *= 1.0 - own);
        merge(&mut sample.target, partner.target, 1.0 - own);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_beta(self.alpha, self.beta)
    }
}

/// Replaces a rectangle with that of another image, until the loader's `cutmix_epoch`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CutmixImage {
    /// The first parameter of the Beta distribution of the sample's own share.
    pub alpha: f32,
    /// The second parameter.
    pub beta: f32,
}

impl Default for CutmixImage {
    fn default() -> Self {
        Self { alpha: 1.5, beta: 1.5 }
    }
}

impl Transform for CutmixImage {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let Some(mut partner) = context.partner(Mix::Cutmix)? else { return Ok(()) };
        let rng = context.rng();
        let own: f32 = rng.sample(Beta::new(self.alpha, self.beta)?);
        let whole = equalize(sample, &mut partner)?;
        let size = scaled(whole, [(1.0 - own).sqrt(); 2]);
        let at = random_origin(rng, whole, size);
        let hole =
            Mapping { scale: [1.0; 2], offset: at.map(|at| at as f32) }.bbox(BBox::from(size));
        sample.target.objects.retain_mut(|object| {
            let visible = 1.0 - object.bbox.clamp_to(hole).area() / object.bbox.area();
            object.weight *= visible;
            visible >= MIN_VISIBLE
        });
        partner.window(at, size, [0; 3], MIN_VISIBLE)?;
        let patch = paste_sample(&mut sample.image, partner, at);
        merge(&mut sample.target, patch, size.area() as f32 / whole.area() as f32);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_beta(self.alpha, self.beta)
    }
}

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
        (sample.image, sample.target) = (image, target);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_share("min_visible", self.min_visible)?;
        require_share("p", self.p)
    }
}
