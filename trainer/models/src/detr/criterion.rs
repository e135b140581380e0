//! DETR's set loss.

use railkit_nn::{Element, Tensor};
use railkit_vision::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::boxes::{giou, l1_distance, to_corners};
use crate::error::within;
use crate::loss::{BoxTargets, Matches};
use crate::{Criterion, LossTerms, Result};

/// DETR's loss. Each object is matched to one query, which learns its class and its box; the other
/// queries learn "no object". Each supervised layer is matched by itself, and their losses add up.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DetrCriterion {
    /// In matching, the factor of the class's probability.
    pub class_cost: f32,
    /// In matching, the factor of the boxes' L1 distance.
    pub bbox_cost: f32,
    /// In matching, the factor of the GIoU.
    pub giou_cost: f32,
    /// The factor of the L1 loss.
    pub bbox_loss_coefficient: f32,
    /// The factor of the GIoU loss.
    pub giou_loss_coefficient: f32,
    /// The weight of "no object" in the cross-entropy.
    pub eos_coefficient: f32,
}

impl Default for DetrCriterion {
    fn default() -> Self {
        Self {
            class_cost: 1.0,
            bbox_cost: 5.0,
            giou_cost: 2.0,
            bbox_loss_coefficient: 5.0,
            giou_loss_coefficient: 2.0,
            eos_coefficient: 0.1,
        }
    }
}

impl DetrCriterion {
    /// `[heads, images, queries, rows]`. As in the paper, a class costs its probability and not
    /// the logarithm of that, which would outweigh the boxes.
    fn costs(
        &self,
        log_probs: &Tensor,
        boxes: &Tensor,
        labels: &Tensor,
        corners: &Tensor,
    ) -> Tensor {
        let probs = log_probs.gather(-1, &labels.unsqueeze(1).unsqueeze(0)).exp();
        let (boxes, corners) = (boxes.unsqueeze(3), corners.unsqueeze(1));
        let distance = l1_distance(&boxes, &corners);
        let overlap = giou(&to_corners(&boxes), &corners);
        distance * self.bbox_cost - probs * self.class_cost - overlap * self.giou_cost
    }
}

impl Criterion for DetrCriterion {
    fn loss(&self, outputs: &[Tensor], batch: &Batch) -> Result<LossTerms> {
        let heads = super::heads("DETRCriterion", outputs)?;
        // [heads, images, queries, classes + 1] and [heads, images, queries, 4]
        let [logits, boxes] = [0, 1].map(|at| {
            Tensor::stack(&Vec::from_iter(heads.iter().map(|head| &head[at])), 0)
                .cast(Element::Float)
        });
        let (no_object, log_probs) = (logits.size(-1) - 1, logits.log_softmax(-1));
        let targets = BoxTargets::new(&logits, batch, no_object)?;
        let sides =
            batch.unpadded_sizes.iter().flat_map(|it| [it.width, it.height, it.width, it.height]);
        let sides =
            logits.constant(&[batch.len(), 1, 4], Vec::from_iter(sides.map(|side| side as f32)));
        let corners = &targets.corners / sides;

        let matches = Matches::new(
            &self.costs(&log_probs, &boxes, &targets.labels, &corners),
            &targets.weights,
        );
        let (is_matched, corners) = (&matches.is_matched, matches.of(&corners));
        let weights = is_matched.where_cond(matches.of(&targets.weights), 0.0);
        let labels = is_matched.where_cond(matches.of(&targets.labels), no_object as f32);

        let class_weights = is_matched.where_cond(&weights, self.eos_coefficient);
        let entropy = -log_probs.gather(-1, &labels.unsqueeze(-1)).squeeze(-1);
        let of_head = |values: &Tensor| values.flatten(1, 2).sum(1);
        let total = of_head(&class_weights).sum_over_ranks() / logits.ranks() as f32;
        let class = (of_head(&(entropy * &class_weights)) / total).sum_all();

        let weights = weights / targets.count();
        let l1 = (l1_distance(&boxes, &corners) * &weights).sum_all() * self.bbox_loss_coefficient;
        let overlap = ((1.0 - giou(&to_corners(&boxes), &corners)) * &weights).sum_all()
            * self.giou_loss_coefficient;
        let terms = [
            ("loss", (&class + &l1 + &overlap) * &matches.soundness),
            ("loss_ce", class),
            ("loss_bbox", l1),
            ("loss_giou", overlap),
        ];
        Ok(terms.map(|(name, term)| (name.into(), term)).into())
    }

    fn check(&self) -> Result<()> {
        within("class_cost", self.class_cost, 0.0..=1e6)?;
        within("bbox_cost", self.bbox_cost, 0.0..=1e6)?;
        within("giou_cost", self.giou_cost, 0.0..=1e6)?;
        within("bbox_loss_coefficient", self.bbox_loss_coefficient, 0.0..=1e6)?;
        within("giou_loss_coefficient", self.giou_loss_coefficient, 0.0..=1e6)?;
        within("eos_coefficient", self.eos_coefficient, 1e-6..=1e6)
    }
}
