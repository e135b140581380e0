//! Random changes of brightness, contrast, saturation and hue.

use railkit_sampler::Rng;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{chance, require_range, require_share, uniform};
use super::{BoxError, Context, Transform};
use crate::image::colours::{brightness, contrast, hue, reorder_channels, saturation};
use crate::{Image, Result, Sample};

const FACTORS: [f32; 2] = [0.0, 100.0];
const TURNS: [f32; 2] = [-0.5, 0.5];

/// Changes an image by an amount.
type Adjust = fn(&mut Image, f32);

/// SSD's order: brightness first, and contrast either next or last.
fn ssd_order<T>(rng: &mut Rng, [brightness, contrast, saturation, hue]: [T; 4]) -> [T; 4] {
    if chance(rng, 0.5) {
        [brightness, contrast, saturation, hue]
    } else {
        [brightness, saturation, hue, contrast]
    }
}

fn shuffle_channels(sample: &mut Sample, rng: &mut Rng) {
    let mut order = [0, 1, 2];
    order.shuffle(rng);
    reorder_channels(&mut sample.image, order);
}

/// SSD's colour distortion as torchvision has it, with a shuffle of the channels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomPhotometricDistort {
    /// The range of the factor.
    pub brightness: [f32; 2],
    /// The range of the factor.
    pub contrast: [f32; 2],
    /// The range of the factor.
    pub saturation: [f32; 2],
    /// The range of the turn, as a share of the circle.
    pub hue: [f32; 2],
    /// The probability of each change.
    pub p: f32,
}

impl Default for RandomPhotometricDistort {
    fn default() -> Self {
        Self {
            brightness: [0.875, 1.125],
            contrast: [0.5, 1.5],
            saturation: [0.5, 1.5],
            hue: [-0.05, 0.05],
            p: 0.5,
        }
    }
}

impl Transform for RandomPhotometricDistort {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let rng = context.rng();
        let changes: [(Adjust, _); 4] = [
            (brightness, self.brightness),
            (contrast, self.contrast),
            (saturation, self.saturation),
            (hue, self.hue),
        ];
        for (adjust, range) in ssd_order(rng, changes) {
            if chance(rng, self.p) {
                adjust(&mut sample.image, uniform(rng, range));
            }
        }
        if chance(rng, self.p) {
            shuffle_channels(sample, rng);
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_range("brightness", self.brightness, FACTORS)?;
        require_range("contrast", self.contrast, FACTORS)?;
        require_range("saturation", self.saturation, FACTORS)?;
        require_range("hue", self.hue, TURNS)?;
        require_share("p", self.p)
    }
}

/// Changes the colours in random order, as in torchvision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ColorJitter {
    /// The factor, around 1.
    pub brightness: Spread,
    /// The factor, around 1.
    pub contrast: Spread,
    /// The factor, around 1.
    pub saturation: Spread,
    /// The turn as a share of the circle, around 0.
    pub hue: Spread,
}

/// A range of values: the greatest distance from "no change", or `[least, greatest]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Spread {
    /// Up to this far to either side.
    By(f32),
    /// The least and the greatest value.
    Between([f32; 2]),
}

impl Default for Spread {
    fn default() -> Self {
        Self::By(0.0)
    }
}

impl ColorJitter {
    /// Each change's name, function, range and limits, unless it would do nothing.
    fn changes(&self) -> Vec<(&'static str, Adjust, [f32; 2], [f32; 2])> {
        let all: [(_, Adjust, _, _, _); 4] = [
            ("brightness", brightness, self.brightness, 1.0, FACTORS),
            ("contrast", contrast, self.contrast, 1.0, FACTORS),
            ("saturation", saturation, self.saturation, 1.0, FACTORS),
            ("hue", hue, self.hue, 0.0, TURNS),
        ];
        let changes = all.into_iter().filter_map(|(key, adjust, spread, neutral, limits)| {
            let range = match spread {
                Spread::By(by) => [f32::max(neutral - by, limits[0]), neutral + by],
                Spread::Between(range) => range,
            };
            (range != [neutral; 2]).then_some((key, adjust, range, limits))
        });
        changes.collect()
    }
}

impl Transform for ColorJitter {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let (rng, mut changes) = (context.rng(), self.changes());
        changes.shuffle(rng);
        for (_, adjust, range, _) in changes {
            adjust(&mut sample.image, uniform(rng, range));
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.changes()
            .into_iter()
            .try_for_each(|(key, _, range, limits)| require_range(key, range, limits))
    }
}

/// PaddleDetection's colour distortion. Each change is `[least, greatest, probability]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ColorDistort {
    /// The turn in degrees.
    pub hue: [f32; 3],
    /// The factor.
    pub saturation: [f32; 3],
    /// The factor.
    pub contrast: [f32; 3],
    /// The factor.
    pub brightness: [f32; 3],
    /// Whether the order is random, rather than SSD's.
    pub random_apply: bool,
    /// Makes no difference: the hue is always turned in HSV.
    pub hsv_format: bool,
    /// Whether the channels are shuffled half of the time.
    pub random_channel: bool,
}

impl Default for ColorDistort {
    fn default() -> Self {
        Self {
            hue: [-18.0, 18.0, 0.5],
            saturation: [0.5, 1.5, 0.5],
            contrast: [0.5, 1.5, 0.5],
            brightness: [0.5, 1.5, 0.5],
            random_apply: true,
            hsv_format: false,
            random_channel: false,
        }
    }
}

impl Transform for ColorDistort {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let rng = context.rng();
        let turn = [self.hue[0] / 360.0, self.hue[1] / 360.0, self.hue[2]];
        let mut changes: [(Adjust, _); 4] = ssd_order(
            rng,
            [
                (brightness, self.brightness),
                (contrast, self.contrast),
                (saturation, self.saturation),
                (hue, turn),
            ],
        );
        if self.random_apply {
            changes.shuffle(rng);
        }
        for (adjust, [low, high, probability]) in changes {
            if chance(rng, probability) {
                adjust(&mut sample.image, uniform(rng, [low, high]));
            }
        }
        if self.random_channel && chance(rng, 0.5) {
            shuffle_channels(sample, rng);
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let check = |key, [low, high, probability]: [f32; 3], limits| {
            require_range(key, [low, high], limits)?;
            require_share(key, probability)
        };
        check("hue", self.hue, [-180.0, 180.0])?;
        check("saturation", self.saturation, FACTORS)?;
        check("contrast", self.contrast, FACTORS)?;
        check("brightness", self.brightness, FACTORS)
    }
}
