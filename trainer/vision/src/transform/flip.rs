//! Mirror images and quarter turns, which keep every pixel and every box exact.

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{chance, require_share};
use super::{BoxError, Context, Transform};
use crate::{Result, Sample};

/// Swaps left and right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomHorizontalFlip {
    /// The probability of doing it.
    pub p: f32,
}

impl Default for RandomHorizontalFlip {
    fn default() -> Self {
        Self { p: 0.5 }
    }
}

impl Transform for RandomHorizontalFlip {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        if chance(context.rng(), self.p) {
            sample.flip_horizontally();
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_share("p", self.p)
    }
}

/// Swaps top and bottom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomVerticalFlip {
    /// The probability of doing it.
    pub p: f32,
}

impl Default for RandomVerticalFlip {
    fn default() -> Self {
        Self { p: 0.5 }
    }
}

impl Transform for RandomVerticalFlip {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        if chance(context.rng(), self.p) {
            sample.flip_vertically();
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_share("p", self.p)
    }
}

/// Turns by one, two or three right angles, for pictures that have no upright, as from a drone or a
/// microscope. An odd number of turns swaps the width and the height.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomQuarterTurn {
    /// The probability of doing it. The default makes all four orientations equally likely.
    pub p: f32,
}

impl Default for RandomQuarterTurn {
    fn default() -> Self {
        Self { p: 0.75 }
    }
}

impl Transform for RandomQuarterTurn {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let rng = context.rng();
        if chance(rng, self.p) {
            let clockwise_turns = rng.random_range(1..=3);
            if clockwise_turns != 2 {
                sample.transpose();
            }
            if clockwise_turns != 3 {
                sample.flip_horizontally();
            }
            if clockwise_turns != 1 {
                sample.flip_vertically();
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_share("p", self.p)
    }
}

/// PaddleDetection's name for swapping left and right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RandomFlipImage {
    /// The probability of doing it.
    pub prob: f32,
    /// Makes no difference: boxes are flipped rightly in any format.
    pub is_normalized: bool,
    /// Makes no difference: polygons always follow the image.
    pub is_mask_flip: bool,
}

impl Default for RandomFlipImage {
    fn default() -> Self {
        Self { prob: 0.5, is_normalized: false, is_mask_flip: false }
    }
}

impl Transform for RandomFlipImage {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        RandomHorizontalFlip { p: self.prob }.apply(sample, context)
    }

    fn check(&self) -> Result<()> {
        require_share("prob", self.prob)
    }
}
