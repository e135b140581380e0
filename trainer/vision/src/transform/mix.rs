//! Mixup and cutmix, and the steps that all mixing of samples shares.

use railkit_sampler::Mix;
use rand::RngExt;
use rand_distr::Beta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{random_origin, scaled};
use super::{BoxError, Context, Transform};
use crate::error::require;
use crate::{BBox, Image, Mapping, Result, Sample, Size, Target};

/// Cutmix drops an object of which less than this share stays in view.
const MIN_VISIBLE: f32 = 0.25;

fn require_beta(alpha: f32, beta: f32) -> Result<()> {
    require(alpha.is_normal() && alpha > 0.0, "alpha", "above 0", alpha)?;
    require(beta.is_normal() && beta > 0.0, "beta", "above 0", beta)
}

/// Pads both at the right and bottom to the size that holds either, and returns it.
fn equalize(sample: &mut Sample, partner: &mut Sample) -> Result<Size> {
    let size = Size::enclosing([sample.size(), partner.size()]);
    sample.window([0, 0], size, [0; 3], 0.0)?;
    partner.window([0, 0], size, [0; 3], 0.0)?;
    Ok(size)
}

/// Blends `partner` into `sample`, which keeps the share `own`. Objects keep their weights.
pub(super) fn blend(sample: &mut Sample, mut partner: Sample, own: f32) -> Result<()> {
    equalize(sample, &mut partner)?;
    for (value, &other) in sample.image.pixels_mut().iter_mut().zip(partner.image.pixels()) {
        *value = (f32::from(*value) * own + f32::from(other) * (1.0 - own) + 0.5) as u8;
    }
    merge(&mut sample.target, partner.target, 1.0 - own);
    Ok(())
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
    patch.move_labels(Mapping::shifting(at.map(|at| at as f32)));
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
        sample.target.objects.iter_mut().for_each(|object| object.weight *= own);
        partner.target.objects.iter_mut().for_each(|object| object.weight *= 1.0 - own);
        Ok(blend(sample, partner, own)?)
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
        let hole = Mapping::shifting(at.map(|at| at as f32)).bbox(BBox::from(size));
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
