use railkit_kernels::ops::{CenterBox, CenterLoss, CenterTotals};
use railkit_vision::{Object, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::{Criterion, Error, Loss, Result};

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
    fn terms(&self) -> &'static [&'static str] {
        &["loss", "loss_focal", "loss_giou"]
    }

    fn compute(
        &self,
        Loss { runner, mut outputs, batch, staging, scale, collective, terms }: Loss<'_>,
    ) -> Result<()> {
        let sizes: Vec<_> = outputs.iter().map(|output| output.dims).collect();
        let grid = super::grid("CenterNetCriterion", &sizes, batch.size)?;
        let (logits, sides) = (outputs.remove(0), outputs.remove(0));
        if batch
            .targets
            .iter()
            .any(|target| target.objects.is_empty() && !target.classes.is_empty())
        {
            return Err(Error::Mismatch(
                "CenterNetCriterion needs boxes, but the images have classes".into(),
            ));
        }
        let table =
            grid.table(&batch.targets.iter().map(boxes).collect::<Vec<_>>(), self.spread)?;

        let (mut totals, mut boxes) = staging.take(16 + table.len())?.split_at(16)?;
        totals = totals.slice(0..2)?;
        runner.device().copy(&table[..], boxes.reborrow())?;
        let boxes = boxes.into_span();
        runner.run(
            "loss totals",
            grid.dims,
            CenterTotals { grid, boxes, totals: totals.reborrow() },
        )?;
        collective.all_reduce(totals.reborrow())?;
        let operation = CenterLoss {
            grid,
            boxes,
            totals: totals.into_span(),
            ranks: collective.ranks().world_size,
            focal_weight: self.focal_weight,
            box_weight: self.box_weight,
            scale,
            logits: logits.values,
            sides: sides.values,
            losses: terms,
            grad_logits: logits.gradient,
            grad_sides: sides.gradient,
        };
        Ok(runner.run("loss", grid.dims, operation)?)
    }

    fn check(&self) -> Result<()> {
        within("focal_weight", self.focal_weight, 0.0..=1e6)?;
        within("box_weight", self.box_weight, 0.0..=1e6)?;
        within("spread", self.spread, 0.001..=1.0)
    }
}
