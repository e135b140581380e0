//! What it costs to pair a query with a target.

use railkit_nn::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::boxes::{giou, l1_distance};
use crate::error::{only, within};

/// Pairs each target with the one query for which class and box cost least in all.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HungarianMatcher {
    /// The factors of the costs.
    pub weight_dict: CostWeights,
    /// The focal cost's weight of a positive.
    pub alpha: f32,
    /// The focal cost's exponent.
    pub gamma: f32,
    /// Only true is possible.
    pub use_focal_loss: bool,
}

/// The factors of a [`HungarianMatcher`]'s costs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CostWeights {
    /// Of the class's focal loss.
    pub cost_class: f32,
    /// Of the boxes' L1 distance.
    pub cost_bbox: f32,
    /// Of their GIoU.
    pub cost_giou: f32,
}

impl Default for HungarianMatcher {
    fn default() -> Self {
        let weight_dict = CostWeights { cost_class: 2.0, cost_bbox: 5.0, cost_giou: 2.0 };
        Self { weight_dict, alpha: 0.25, gamma: 2.0, use_focal_loss: true }
    }
}

impl HungarianMatcher {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("cost_class", self.weight_dict.cost_class, 0.0..=1e6)?;
        within("cost_bbox", self.weight_dict.cost_bbox, 0.0..=1e6)?;
        within("cost_giou", self.weight_dict.cost_giou, 0.0..=1e6)?;
        within("alpha", self.alpha, 0.0..=1.0)?;
        within("gamma", self.gamma, 0.0..=10.0)?;
        only("use_focal_loss", self.use_focal_loss, true)
    }

    /// `[heads, images, queries, rows]`, for targets' `labels` and `corners` of `[images, rows, _]`.
    pub(super) fn costs(
        &self,
        [logits, boxes]: [&Tensor; 2],
        labels: &Tensor,
        corners: &Tensor,
    ) -> Tensor {
        let &Self { alpha, gamma, weight_dict: ref weights, .. } = self;
        let logits = logits.gather(-1, &labels.unsqueeze(1).unsqueeze(0));
        let [p, not_p] = [logits.sigmoid(), (-logits).sigmoid()];
        let as_positive = not_p.powf(gamma) * (&p + 1e-8).log() * -alpha;
        let as_negative = p.powf(gamma) * (&not_p + 1e-8).log() * (alpha - 1.0);

        let corners = corners.unsqueeze(1);
        let distance = l1_distance(&boxes.unsqueeze(3), &corners);
        let overlap = giou(&super::corners_of(boxes).unsqueeze(3), &corners);
        (as_positive - as_negative) * weights.cost_class + distance * weights.cost_bbox
            - overlap * weights.cost_giou
    }
}
