//! Keeping a part of the image.

use rand::seq::{IndexedRandom, SliceRandom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{
    chance, log_uniform, random_origin, require_range, require_share, scaled, spare, uniform,
};
use super::{BoxError, Context, Extent, Transform};
use crate::error::require;
use crate::{BBox, Interpolation, Object, Preparation, Result, Sample, Size};

const MAX_TRIALS: usize = 10_000;
const ASPECTS: [f32; 2] = [0.01, 100.0];
const SCALES: [f32; 2] = [0.001, 1.0];

/// A crop that is being considered.
#[derive(Clone, Copy)]
struct Candidate {
    origin: [i64; 2],
    size: Size,
}

impl Candidate {
    fn frame(self) -> BBox {
        let [x, y] = self.origin.map(|at| at as f32);
        BBox::new(x, y, x + self.size.width as f32, y + self.size.height as f32)
    }

    fn holds_center(self, object: &Object) -> bool {
        let (frame, [x, y]) = (self.frame(), object.bbox.center());
        frame.x0 < x && x < frame.x1 && frame.y0 < y && y < frame.y1
    }

    /// Crops, and keeps the objects whose centres lie inside.
    fn cut(self, sample: &mut Sample) -> Result<(), BoxError> {
        sample.target.objects.retain(|object| self.holds_center(object));
        Ok(sample.window(self.origin, self.size, [0; 3], 0.0)?)
    }
}

/// SSD's crop as torchvision has it: it must overlap some box by a randomly chosen IoU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomIoUCrop {
    /// The least share of each side that is kept.
    pub min_scale: f32,
    /// The greatest share of each side that is kept.
    pub max_scale: f32,
    /// The least ratio of the crop's width to its height.
    pub min_aspect_ratio: f32,
    /// The greatest ratio of the crop's width to its height.
    pub max_aspect_ratio: f32,
    /// The IoUs to choose from; 1 leaves the image whole.
    pub sampler_options: Option<Vec<f32>>,
    /// The crops that are tried before another IoU is chosen.
    pub trials: usize,
    /// The probability of doing it.
    pub p: f32,
}

impl Default for RandomIoUCrop {
    fn default() -> Self {
        Self {
            min_scale: 0.3,
            max_scale: 1.0,
            min_aspect_ratio: 0.5,
            max_aspect_ratio: 2.0,
            sampler_options: None,
            trials: 40,
            p: 1.0,
        }
    }
}

impl Transform for RandomIoUCrop {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        // torchvision tries for ever; options that nothing can meet must not hang a run.
        const ROUNDS: usize = 50;
        let (rng, whole) = (context.rng(), sample.size());
        if !chance(rng, self.p) || sample.target.objects.is_empty() {
            return Ok(());
        }
        let options =
            self.sampler_options.as_deref().unwrap_or(&[0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]);
        for _ in 0..ROUNDS {
            let Some(&least) = options.choose(rng).filter(|&&least| least < 1.0) else { break };
            for _ in 0..self.trials {
                let size =
                    scaled(whole, [(); 2].map(|()| uniform(rng, [self.min_scale, self.max_scale])));
                let aspect = size.width as f32 / size.height as f32;
                let crop = Candidate { origin: random_origin(rng, whole, size), size };
                let meets = |object: &Object| {
                    crop.holds_center(object) && object.bbox.iou(crop.frame()) >= least
                };
                if (self.min_aspect_ratio..=self.max_aspect_ratio).contains(&aspect)
                    && sample.target.objects.iter().any(meets)
                {
                    return crop.cut(sample);
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_range("min_scale", [self.min_scale, self.max_scale], SCALES)?;
        require_range("min_aspect_ratio", [self.min_aspect_ratio, self.max_aspect_ratio], ASPECTS)?;
        require(self.trials <= MAX_TRIALS, "trials", "at most 10,000", self.trials)?;
        require_share("p", self.p)
    }
}

/// SSD's crop as PaddleDetection has it: IoU thresholds are tried in random order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomCrop {
    /// The range of the crop's aspect relative to the image's; null scales each side alone.
    pub aspect_ratio: Option<[f32; 2]>,
    /// The IoUs that the crop must have with some box.
    pub thresholds: Vec<f32>,
    /// The range of the crop's sides relative to the image's.
    pub scaling: [f32; 2],
    /// The crops that are tried for each threshold.
    pub num_attempts: usize,
    /// Whether leaving the image whole is one more choice.
    pub allow_no_crop: bool,
    /// Whether every box must meet the threshold.
    pub cover_all_box: bool,
    /// Makes no difference: polygons always follow the image.
    pub is_mask_crop: bool,
}

impl Default for RandomCrop {
    fn default() -> Self {
        Self {
            aspect_ratio: Some([0.5, 2.0]),
            thresholds: vec![0.0, 0.1, 0.3, 0.5, 0.7, 0.9],
            scaling: [0.3, 1.0],
            num_attempts: 50,
            allow_no_crop: true,
            cover_all_box: false,
            is_mask_crop: false,
        }
    }
}

impl Transform for RandomCrop {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let (rng, whole) = (context.rng(), sample.size());
        let mut choices: Vec<_> = self.thresholds.iter().copied().map(Some).collect();
        choices.extend(self.allow_no_crop.then_some(None));
        choices.shuffle(rng);
        for least in choices.into_iter().map_while(|choice| choice) {
            for _ in 0..self.num_attempts {
                let scale = uniform(rng, self.scaling);
                let factors = match self.aspect_ratio {
                    Some([low, high]) => {
                        let aspect =
                            uniform(rng, [low.max(scale * scale), high.min(scale.powi(-2))]);
                        [scale * aspect.sqrt(), scale / aspect.sqrt()]
                    }
                    None => [uniform(rng, self.scaling), scale],
                };
                let size = scaled(whole, factors.map(|factor| factor.min(1.0)));
                let crop = Candidate { origin: random_origin(rng, whole, size), size };
                let objects = &sample.target.objects;
                let meeting =
                    objects.iter().filter(|object| object.bbox.iou(crop.frame()) >= least).count();
                let needed = if self.cover_all_box { objects.len() } else { 1 };
                let aspect = size.width as f32 / size.height as f32;
                let is_shapely = self.aspect_ratio.is_some() || (0.5..=2.0).contains(&aspect);
                if is_shapely
                    && meeting >= needed
                    && objects.iter().any(|object| crop.holds_center(object))
                {
                    return crop.cut(sample);
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.aspect_ratio.map_or(Ok(()), |range| require_range("aspect_ratio", range, ASPECTS))?;
        require(
            self.num_attempts <= MAX_TRIALS,
            "num_attempts",
            "at most 10,000",
            self.num_attempts,
        )?;
        require_range("scaling", self.scaling, SCALES)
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
            Some(size) => Candidate { origin: random_origin(rng, whole, size), size },
            None => {
                let aspect = whole.width as f32 / whole.height as f32;
                let size = scaled(
                    whole,
                    [(self.ratio[1] / aspect).min(1.0), (aspect / self.ratio[0]).min(1.0)],
                );
                Candidate { origin: spare(whole, size).map(|spare| spare / 2), size }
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

/// Drops objects whose boxes have become too small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SanitizeBoundingBoxes {
    /// The least width and height in pixels.
    pub min_size: f32,
    /// The least area in pixels.
    pub min_area: f32,
}

impl Default for SanitizeBoundingBoxes {
    fn default() -> Self {
        Self { min_size: 1.0, min_area: 1.0 }
    }
}

impl Transform for SanitizeBoundingBoxes {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let is_large = |bbox: BBox| {
            bbox.width().min(bbox.height()) >= self.min_size && bbox.area() >= self.min_area
        };
        sample.target.objects.retain(|object| is_large(object.bbox));
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
