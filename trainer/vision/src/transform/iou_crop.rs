//! SSD's crop, which is drawn again and again until it overlaps the objects enough.

use railkit_sampler::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{aspect_ratio, chance, require_range, require_share, scaled, uniform};
use super::crop::{ASPECTS, Crop, SCALES};
use super::{BoxError, Context, Transform};
use crate::error::require;
use crate::{Object, Result, Sample, Size};

const MAX_TRIALS: usize = 10_000;

fn require_trials(key: &'static str, trials: usize) -> Result<()> {
    require(trials <= MAX_TRIALS, key, "at most 10,000", trials)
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
                let crop = Crop::anywhere(rng, whole, size);
                let meets = |object: &Object| {
                    crop.holds_center(object) && object.bbox.iou(crop.frame()) >= least
                };
                if (self.min_aspect_ratio..=self.max_aspect_ratio).contains(&aspect_ratio(size))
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
        require_trials("trials", self.trials)?;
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

impl RandomCrop {
    fn draw_size(&self, rng: &mut Rng, whole: Size) -> Size {
        let scale = uniform(rng, self.scaling);
        let factors = match self.aspect_ratio {
            Some([low, high]) => {
                let aspect = uniform(rng, [low.max(scale * scale), high.min(scale.powi(-2))]);
                [scale * aspect.sqrt(), scale / aspect.sqrt()]
            }
            None => [uniform(rng, self.scaling), scale],
        };
        scaled(whole, factors.map(|factor| factor.min(1.0)))
    }

    fn overlaps_enough(&self, crop: Crop, objects: &[Object], least_iou: f32) -> bool {
        let meeting = objects.iter().filter(|object| object.bbox.iou(crop.frame()) >= least_iou);
        let needed = if self.cover_all_box { objects.len() } else { 1 };
        meeting.count() >= needed && objects.iter().any(|object| crop.holds_center(object))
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
                let size = self.draw_size(rng, whole);
                let crop = Crop::anywhere(rng, whole, size);
                let is_shapely =
                    self.aspect_ratio.is_some() || (0.5..=2.0).contains(&aspect_ratio(size));
                if is_shapely && self.overlaps_enough(crop, &sample.target.objects, least) {
                    return crop.cut(sample);
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.aspect_ratio.map_or(Ok(()), |range| require_range("aspect_ratio", range, ASPECTS))?;
        require_trials("num_attempts", self.num_attempts)?;
        require_range("scaling", self.scaling, SCALES)
    }
}
