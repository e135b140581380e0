//! CenterNet's loss, one row of the grid per task. The row's targets are drawn into scratch memory,
//! each box only as far as its Gaussian reaches, and the rows' sums are added in order.

use super::exponential::{exp_negative, ln_1p};
use super::{Scalar, sum};
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Shared;
use crate::ops::{CenterGrid, CenterLoss, CenterTotals, NEAR, Splat, giou_loss, host_scale};

/// Beyond this falloff, one minus the Gaussian rounds to one.
const FAR: f32 = 18.0;

pub(super) fn totals(cpu: &Cpu, mut operation: CenterTotals) -> Result<()> {
    let (dims, table) = (operation.grid.dims, operation.boxes.host::<f32>()?);
    let splats = |n| Splat::of_image(table, dims.n, n);
    let mut sums = vec![0.0; dims.n * dims.h];
    let shared = Shared::new(&mut sums);
    cpu.workers.run_with(dims.n * dims.h, [dims.w; 2], |row, [weights, owners]| {
        draw_owners(splats(row / dims.h), row % dims.h, weights, owners);
        // SAFETY: each task writes only its own row's sum.
        unsafe { shared.part(row..row + 1)[0] = sum(weights) };
    })?;
    let centres = (0..dims.n).flat_map(splats).map(|splat| f64::from(splat.hit)).sum();
    operation.totals.store_f64(&[centres, sums.iter().sum()], false)
}

pub(super) fn run<T: Scalar>(cpu: &Cpu, mut operation: CenterLoss) -> Result<()> {
    let (grid, dims, table) = (operation.grid, operation.grid.dims, operation.boxes.host::<f32>()?);
    let ([per_focal, per_box], scale) = (operation.host_factors()?, host_scale(operation.scale)?);
    let (logits, sides) = (operation.logits.host::<T>()?, operation.sides.host::<T>()?);
    let grad_logits = Shared::new(operation.grad_logits.host::<T>()?);
    let grad_sides = Shared::new(operation.grad_sides.host::<T>()?);
    let mut sums = vec![[0.0; 2]; dims.n * dims.h];
    let shared_sums = Shared::new(&mut sums);

    let lengths = [dims.w * dims.c, dims.w, dims.w];
    cpu.workers.run_with(dims.n * dims.h, lengths, |row, [heat, weights, owners]| {
        let (splats, y) = (Splat::of_image(table, dims.n, row / dims.h), row % dims.h);
        let of = |per_row: usize| row * per_row..(row + 1) * per_row;
        // SAFETY: each task writes only its own row of each.
        let (grad_logits, grad_sides, sums) = unsafe {
            (
                grad_logits.part(of(heat.len())),
                grad_sides.part(of(4 * dims.w)),
                shared_sums.part(of(1)),
            )
        };
        draw_heat(grid, splats, y, heat);
        let (logits, factor) = (&logits[of(heat.len())], (scale * per_focal) as f32);
        let focal =
            with_simd!(cpu, |simd| vectorised!(simd, focal(logits, heat, factor, grad_logits)));

        draw_owners(splats, y, weights, owners);
        grad_sides.fill(T::narrow(0.0));
        let (sides, mut giou) = (&sides[of(4 * dims.w)], 0.0);
        for x in (0..dims.w).filter(|&x| weights[x] > 0.0) {
            let offsets = grid.offsets(std::array::from_fn(|i| sides[4 * x + i].widen().into()));
            let target = splats[owners[x] as usize].corners;
            let (cost, slopes) = giou_loss(grid.corners(x, y, offsets), target);
            let weight = per_box * f64::from(weights[x]);
            giou += weight * cost;
            for i in 0..4 {
                grad_sides[4 * x + i] = T::narrow((scale * weight * slopes[i] * offsets[i]) as f32);
            }
        }
        sums[0] = [per_focal * focal, giou];
    })?;
    let [focal, giou] = [0, 1].map(|term| sums.iter().map(|row| row[term]).sum());
    operation.losses.store_f64(&[focal + giou, focal, giou], false)
}

/// For each cell of row `y`, its regression weight and, where that is positive, its box's index.
fn draw_owners(splats: &[Splat], y: usize, weights: &mut [f32], owners: &mut [f32]) {
    weights.fill(0.0);
    for (index, splat) in splats.iter().enumerate() {
        if splat.weight > 0.0 && splat.falloff(splat.centre[0] as usize, y) < NEAR {
            for x in splat.reach(0, NEAR, weights.len()).filter(|&x| splat.falloff(x, y) < NEAR) {
                (weights[x], owners[x]) =
                    (splat.share * exp_negative(-splat.falloff(x, y)), index as f32);
            }
        }
    }
}

/// The heat of each cell and class of row `y`; a centre holds one more than its weight.
fn draw_heat(grid: CenterGrid, splats: &[Splat], y: usize, heat: &mut [f32]) {
    heat.fill(0.0);
    for splat in splats.iter().filter(|splat| (splat.class as usize) < grid.dims.c) {
        let mut raise = |x: usize, value: f32| {
            let heat = &mut heat[x * grid.dims.c + splat.class as usize];
            *heat = heat.max(value);
        };
        if splat.weight <= 0.0 {
            (0..grid.dims.w)
                .filter(|&x| splat.covers(grid.middle(x, y)))
                .for_each(|x| raise(x, 1.0));
        } else if splat.falloff(splat.centre[0] as usize, y) < FAR {
            for x in splat.reach(0, FAR, grid.dims.w) {
                let hit = if splat.centre == [x as f32, y as f32] { splat.hit } else { 0.0 };
                raise(x, exp_negative(-splat.falloff(x, y)).min(1.0) + hit);
            }
        }
    }
}

/// Returns the row's summed cost, and leaves each logit's cost in `heat`.
#[inline(always)]
fn focal<T: Scalar>(logits: &[T], heat: &mut [f32], factor: f32, grad: &mut [T]) -> f64 {
    for ((logit, heat), grad) in logits.iter().zip(heat.iter_mut()).zip(grad) {
        let cold = (1.0 - *heat) * (1.0 - *heat);
        let (sign, weight) = if *heat > 1.0 { (-1.0, *heat - 1.0) } else { (1.0, cold * cold) };
        let logit = sign * logit.widen();
        let small = exp_negative(-logit.abs());
        let larger = 1.0 / (1.0 + small);
        let (p, q) = if logit > 0.0 { (larger, small * larger) } else { (small * larger, larger) };
        let softplus = if logit > 0.0 { logit } else { 0.0 } + ln_1p(small);
        // Down here the cost is below 1e-20, and its share of a gradient could be subnormal.
        let focus = if logit < -16.0 { 0.0 } else { weight * p * p };
        *heat = focus * softplus;
        *grad = T::narrow(factor * sign * focus * (2.0 * q * softplus + p));
    }
    sum(heat)
}
