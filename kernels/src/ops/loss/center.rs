//! CenterNet's loss: a focal loss on the heat maps, and GIoU on the boxes near each centre.

use super::{CenterGrid, NEAR, Splat, host_scale};
use crate::ops::Check;
use crate::{Result, Span, SpanMut};

/// The two normalisers of a [`CenterLoss`]. Those of several ranks add up.
#[derive(Debug)]
pub struct CenterTotals<'a> {
    /// The geometry.
    pub grid: CenterGrid,
    /// From [`CenterGrid::table`].
    pub boxes: Span<'a>,
    /// Two values: the weight of all centres, and that of all regressed cells.
    pub totals: SpanMut<'a>,
}

/// The box that a cell regresses, and with what weight: the last one that it is near to.
fn regressed(splats: &[Splat], x: usize, y: usize) -> Option<(&Splat, f64)> {
    let splat = splats.iter().rfind(|splat| splat.weight > 0.0 && splat.falloff(x, y) < NEAR)?;
    Some((splat, f64::from(splat.share) * (-f64::from(splat.falloff(x, y))).exp()))
}

impl CenterTotals<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        self.grid.check(check)?;
        self.grid.check_table(check, self.boxes)?;
        check.f32("totals", &self.totals, 2)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (dims, table) = (self.grid.dims, self.boxes.host::<f32>()?);
        let splats = |n| Splat::of_image(table, dims.n, n);
        let centres = (0..dims.n).flat_map(splats).map(|splat| f64::from(splat.hit)).sum();
        let cells = dims.positions().filter_map(|(n, y, x)| regressed(splats(n), x, y));
        self.totals.store_f64(&[centres, cells.map(|(_, weight)| weight).sum()], false)
    }
}

/// `focal_weight * focal + box_weight * giou`, and its gradients.
///
/// With `p` the sigmoid of a logit, a centre costs `-weight * (1 - p)^2 * ln(p)`. Any other logit
/// costs `-(1 - heat)^4 * p^2 * ln(1 - p)`, where `heat` is the highest Gaussian of its class.
#[derive(Debug)]
pub struct CenterLoss<'a> {
    /// The geometry.
    pub grid: CenterGrid,
    /// From [`CenterGrid::table`].
    pub boxes: Span<'a>,
    /// The [`CenterTotals`], summed over all ranks.
    pub totals: Span<'a>,
    /// The number of ranks. The mean of their losses is the loss of the whole batch.
    pub ranks: usize,
    /// The factor of the focal loss.
    pub focal_weight: f32,
    /// The factor of the GIoU loss.
    pub box_weight: f32,
    /// One value that multiplies the gradients, but not the losses.
    pub scale: Option<Span<'a>>,
    /// One per cell and class.
    pub logits: Span<'a>,
    /// Four per cell.
    pub sides: Span<'a>,
    /// Three values: the loss, then its two weighted terms.
    pub losses: SpanMut<'a>,
    /// The gradient of `logits`.
    pub grad_logits: SpanMut<'a>,
    /// The gradient of `sides`.
    pub grad_sides: SpanMut<'a>,
}

impl CenterLoss<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let (len, cells) = (self.grid.check(check)?, self.grid.dims.pixels());
        let dtype = check.float("logits", self.logits.dtype())?;
        self.grid.check_table(check, self.boxes)?;
        check.f32("totals", self.totals, 2)?;
        check.f32("scale", self.scale, 1)?;
        check.f32("losses", &self.losses, 3)?;
        check.span("logits", self.logits, dtype, len)?;
        check.span("grad_logits", &self.grad_logits, dtype, len)?;
        check.span("sides", self.sides, dtype, 4 * cells)?;
        check.span("grad_sides", &self.grad_sides, dtype, 4 * cells)
    }

    /// What the sums of focal and of GIoU terms are multiplied by; finite without any box.
    pub(crate) fn host_factors(&self) -> Result<[f64; 2]> {
        let totals = self.totals.host::<f32>()?;
        let factors =
            [self.focal_weight / totals[0].max(1.0), self.box_weight / totals[1].max(1e-6)];
        Ok(factors.map(|factor| f64::from(factor) * self.ranks as f64))
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (grid, dims, table) = (self.grid, self.grid.dims, self.boxes.host::<f32>()?);
        let (logits, sides) = (self.logits.to_f64()?, self.sides.to_f64()?);
        let ([per_focal, per_box], scale) = (self.host_factors()?, host_scale(self.scale)?);
        let (mut grad_logits, mut grad_sides) = (vec![0.0; logits.len()], vec![0.0; sides.len()]);
        let (mut focal, mut giou) = (0.0, 0.0);
        for (cell, (n, y, x)) in dims.positions().enumerate() {
            let splats = Splat::of_image(table, dims.n, n);
            for class in 0..dims.c {
                let (mut heat, mut hit) = (0.0_f64, 0.0_f64);
                for splat in splats.iter().filter(|splat| splat.class == class as f32) {
                    if splat.weight > 0.0 {
                        heat = heat.max((-f64::from(splat.falloff(x, y))).exp());
                    } else if splat.covers(grid.middle(x, y)) {
                        heat = 1.0;
                    }
                    if splat.centre == [x as f32, y as f32] {
                        hit = hit.max(splat.hit.into());
                    }
                }
                // A centre costs what the opposite logit would cost elsewhere.
                let (sign, weight) =
                    if hit > 0.0 { (-1.0, hit) } else { (1.0, (1.0 - heat).powi(4)) };
                let (cost, slope) = negative_focal_loss(sign * logits[cell * dims.c + class]);
                focal += per_focal * weight * cost;
                grad_logits[cell * dims.c + class] = scale * per_focal * weight * sign * slope;
            }
            if let Some((splat, weight)) = regressed(splats, x, y) {
                let offsets = grid.offsets(std::array::from_fn(|i| sides[4 * cell + i]));
                let (cost, slopes) = giou_loss(grid.corners(x, y, offsets), splat.corners);
                giou += per_box * weight * cost;
                for i in 0..4 {
                    grad_sides[4 * cell + i] = scale * per_box * weight * slopes[i] * offsets[i];
                }
            }
        }
        self.grad_logits.store_f64(&grad_logits, false)?;
        self.grad_sides.store_f64(&grad_sides, false)?;
        self.losses.store_f64(&[focal + giou, focal, giou], false)
    }
}

/// `-p^2 * ln(1 - p)` for the sigmoid `p` of `logit`, and its derivative.
fn negative_focal_loss(logit: f64) -> (f64, f64) {
    let p = 1.0 / (1.0 + (-logit).exp());
    let softplus = logit.max(0.0) + (-logit.abs()).exp().ln_1p();
    (p * p * softplus, p * p * (2.0 * (1.0 - p) * softplus + p))
}

/// One minus the generalised intersection over union, and its derivative by each predicted corner.
pub(crate) fn giou_loss(predicted: [f64; 4], target: [f32; 4]) -> (f64, [f64; 4]) {
    const EPS: f64 = 1e-7;
    let (p, t) = (predicted, target.map(f64::from));
    let size = [0, 1].map(|i| p[i + 2] - p[i]);
    let shared = [0, 1].map(|i| (p[i + 2].min(t[i + 2]) - p[i].max(t[i])).max(0.0));
    let hull = [0, 1].map(|i| p[i + 2].max(t[i + 2]) - p[i].min(t[i]));
    let (intersection, enclosure) = (shared[0] * shared[1], hull[0] * hull[1] + EPS);
    let union = size[0] * size[1] + (t[2] - t[0]) * (t[3] - t[1]) - intersection + EPS;

    let by_union = intersection / (union * union) - 1.0 / enclosure;
    let by_intersection = -1.0 / union - by_union;
    let by_enclosure = union / (enclosure * enclosure);
    let slopes = std::array::from_fn(|i| {
        let (outwards, across) = (if i < 2 { -1.0 } else { 1.0 }, 1 - i % 2);
        // An edge bounds either the hull or the intersection.
        let bound = if outwards * (p[i] - t[i]) > 0.0 {
            by_enclosure * hull[across]
        } else if intersection > 0.0 {
            by_intersection * shared[across]
        } else {
            0.0
        };
        outwards * (by_union * size[across] + bound)
    });
    (2.0 - intersection / union - union / enclosure, slopes)
}
