use railkit_kernels::ops::{CenterBox, CenterLoss, CenterTotals};
use railkit_nn::{Element, Tensor};
use railkit_vision::{Batch, Object, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::loss::require_boxes;
use crate::{Criterion, LossTerms, Result};

/// CenterNet's loss: a focal loss against a Gaussian at each object's centre, and GIoU for the boxes
/// of the cells near it. Within a crowd's box, its class costs nothing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CenterNetCriterion {
    /// The factor of the focal loss.
    pub focal_weight: f32,
    /// The factor of the GIoU loss.
    pub box_weight: f32,
    /// The Gaussian's standard deviation, as a share of the box's width and height.
    pub spread: f32,
}

impl Default for CenterNetCriterion {
    fn default() -> Self {
        Self { focal_weight: 1.0, box_weight: 5.0, spread: 0.09 }
    }
}

fn boxes(target: &Target) -> Vec<CenterBox> {
    let objects = target.objects.iter().filter(|object| object.weight != 0.0);
    let labelled = |&Object { bbox, class, weight, crowd, .. }: &Object| CenterBox {
        corners: [bbox.x0, bbox.y0, bbox.x1, bbox.y1],
        class,
        weight: if crowd { 0.0 } else { weight },
    };
    objects.map(labelled).collect()
}

impl Criterion for CenterNetCriterion {
    /// Two fused kernels, which draw the targets as they go and write the gradients too.
    fn loss(&self, outputs: &[Tensor], batch: &Batch) -> Result<LossTerms> {
        let grid = super::grid("CenterNetCriterion", outputs, batch.size)?;
        require_boxes("CenterNetCriterion", batch)?;
        let (logits, sides) = (&outputs[0], outputs[1].cast(outputs[0].element()));
        let mut table =
            grid.table(&batch.targets.iter().map(boxes).collect::<Vec<_>>(), self.spread)?;
        // Few sizes make few plans.
        table.resize(table.len().next_power_of_two().max(1024), 0.0);
        let table = logits.constant(&[table.len()], table);
        let [totals] = table.kernel(
            "loss totals",
            &[],
            [(&[2], Element::Float)],
            move |device, inputs, [totals]| {
                Ok(device.run(CenterTotals { grid, boxes: inputs[0], totals })?)
            },
        );

        let (totals, scale, ranks) = (totals.sum_over_ranks(), logits.loss_scale(), logits.ranks());
        let others: Vec<_> = [&sides, &table, &totals].into_iter().chain(&scale).collect();
        let results = [
            (&[3][..], Element::Float),
            (logits.shape(), logits.element()),
            (sides.shape(), sides.element()),
        ];
        let Self { focal_weight, box_weight, .. } = *self;
        let [losses, of_logits, of_sides] = logits.kernel(
            "loss",
            &others,
            results,
            move |device, inputs, [losses, grad_logits, grad_sides]| {
                Ok(device.run(CenterLoss {
                    grid,
                    logits: inputs[0],
                    sides: inputs[1],
                    boxes: inputs[2],
                    totals: inputs[3],
                    scale: inputs.get(4).copied(),
                    ranks,
                    focal_weight,
                    box_weight,
                    losses,
                    grad_logits,
                    grad_sides,
                })?)
            },
        );
        let [loss, focal, giou] = [0, 1, 2].map(|term| losses.select(0, term));
        let loss = loss.with_gradients(&[(logits, &of_logits), (&sides, &of_sides)]);
        Ok(vec![("loss".into(), loss), ("loss_focal".into(), focal), ("loss_giou".into(), giou)])
    }

    fn check(&self) -> Result<()> {
        within("focal_weight", self.focal_weight, 0.0..=1e6)?;
        within("box_weight", self.box_weight, 0.0..=1e6)?;
        within("spread", self.spread, 0.001..=1.0)
    }
}
