//! Training on parts of a picture, at the scale of the whole.

use rand::seq::IndexedRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{ZOOMS, chance, log_uniform, require_range, require_share, scaled, uniform};
use super::{BoxError, Context, Extent, Fill, Transform};
use crate::error::require;
use crate::{BBox, Interpolation, Result, Sample};

/// Zooms, and cuts out a window that usually shows one of the objects whole.
///
/// A window that is smaller than the picture makes a step cheaper, and spends it on objects rather
/// than on background. It avoids the border that a `Letterbox` before it has drawn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomWindow {
    /// `[height, width]`, or a square's side.
    pub size: Extent,
    /// The least and greatest zoom factor. It is lowered where the chosen object would not fit.
    #[serde(default = "RandomWindow::default_scale")]
    pub scale: [f32; 2],
    /// The greatest factor by which the ratio of width to height changes, either way.
    #[serde(default = "RandomWindow::default_stretch")]
    pub stretch: f32,
    /// The probability that the window is laid around an object, rather than anywhere.
    #[serde(default = "RandomWindow::default_around_object")]
    pub around_object: f32,
    /// The colour where the picture does not reach.
    #[serde(default = "RandomWindow::default_fill")]
    pub fill: Fill,
    /// An object is dropped if less than this share of its box stays in view.
    #[serde(default = "RandomWindow::default_min_visible")]
    pub min_visible: f32,
}

impl RandomWindow {
    /// The default settings for `size`.
    pub fn new(size: impl Into<Extent>) -> Self {
        Self {
            size: size.into(),
            scale: Self::default_scale(),
            stretch: Self::default_stretch(),
            around_object: Self::default_around_object(),
            fill: Self::default_fill(),
            min_visible: Self::default_min_visible(),
        }
    }

    fn default_scale() -> [f32; 2] {
        [1.0; 2]
    }

    fn default_stretch() -> f32 {
        1.0
    }

    fn default_around_object() -> f32 {
        0.8
    }

    fn default_fill() -> Fill {
        Fill::NEUTRAL
    }

    fn default_min_visible() -> f32 {
        0.25
    }
}

impl Transform for RandomWindow {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let (rng, size, picture) = (context.rng(), self.size.size(), sample.picture());
        let zoom = log_uniform(rng, self.scale);
        let stretch = log_uniform(rng, [self.stretch.recip(), self.stretch]).sqrt();
        let objects = sample.target.objects.iter().filter(|object| !object.crowd);
        let boxes: Vec<BBox> = objects.map(|object| object.bbox).collect();
        let chosen = chance(rng, self.around_object).then(|| boxes.choose(rng)).flatten();

        let mut view = scaled(size, [stretch / zoom, 1.0 / (stretch * zoom)]);
        if let Some(object) = chosen {
            let excess = f32::max(
                (object.width().ceil() + 1.0) / view.width as f32,
                (object.height().ceil() + 1.0) / view.height as f32,
            );
            view = scaled(view, [excess.max(1.0); 2]);
        }
        let edges = |bbox: &BBox| [[bbox.x0, bbox.x1], [bbox.y0, bbox.y1]];
        let origin = [(0, view.width as f32), (1, view.height as f32)].map(|(axis, length)| {
            // Within the picture, or around it where the view is larger.
            let [start, end] = edges(&picture)[axis];
            let (least, most) = (start.min(end - length), start.max(end - length));
            let wanted = chosen.map_or([least, most], |object| {
                let [start, end] = edges(object)[axis];
                [(end - length).ceil(), start.floor()]
            });
            uniform(rng, wanted.map(|at| at.max(least).min(most))).round() as i64
        });
        sample.window(origin, view, self.fill.bytes(), self.min_visible)?;
        Ok(sample.resize(size, Interpolation::Bilinear)?)
    }

    fn check(&self) -> Result<()> {
        self.size.check("size")?;
        require_range("scale", self.scale, ZOOMS)?;
        require((1.0..=4.0).contains(&self.stretch), "stretch", "from 1 to 4", self.stretch)?;
        require_share("around_object", self.around_object)?;
        require_share("min_visible", self.min_visible)
    }
}
