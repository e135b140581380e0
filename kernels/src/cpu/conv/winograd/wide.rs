//! The schedule for large maps with few channels: the taps are transformed once, and each task takes
//! bundles of tiles through all stages.

use super::Winograd;
use super::stages::{self, Planes, Products, Spread, TAP_ROWS};
use crate::Result;
use crate::cpu::conv::filters::Filters;
use crate::cpu::patch::{Blocks, share};
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::{MAX_LANES, Simd};
use crate::cpu::sink::Sink;
use crate::cpu::source::Source;
use crate::cpu::sums::WeightSums;
use crate::cpu::workers::{Shared, Workers};

pub(super) fn run<S: Simd>(
    simd: S,
    workers: &Workers,
    plan: &Winograd,
    (source, filters): (Source, Filters),
    sink: Option<&Sink>,
    weight_grad: Option<&(Source, WeightSums)>,
) -> Result<()> {
    let sources = source.dims.c;
    let groups = if weight_grad.is_some() { plan.groups() } else { plan.bundles };
    // The weights' gradient alone can also be split by source channels.
    let slices = workers.threads().div_ceil(groups * plan.targets.div_ceil(MAX_LANES));
    if slices > 1 && sink.is_some() && weight_grad.is_some() {
        run(simd, workers, plan, (source, filters), sink, None)?;
        return run(simd, workers, plan, (source, filters), None, weight_grad);
    }
    let slices = Blocks::split(sources, if sink.is_some() { 1 } else { slices }, MAX_LANES);
    // Each further block transforms the source again, so there are no more than the threads need.
    let parts = (workers.threads() / groups).max(plan.targets.div_ceil(128));
    let blocks = Blocks::split(plan.targets, parts, MAX_LANES);
    let by_tap = Planes::new(sources, blocks.size);
    let by_source = Planes::new(plan.most_tiles(), sources);
    let by_target = Planes::new(plan.most_tiles(), blocks.size);

    let weights = workers.scratch(blocks.len() * by_tap.len())?;
    let rows = Blocks::of_size(sources, TAP_ROWS);
    let tasks = if sink.is_some() { blocks.len() * rows.len() } else { 0 };
    workers.run_with(tasks, [9 * TAP_ROWS * blocks.size], |task, [taps]| {
        let (block, rows) = (task / rows.len(), rows.block(task % rows.len()));
        let to = (weights.shared().skip(block * by_tap.len() + rows.start * by_tap.pitch), by_tap);
        // SAFETY: each task has its own rows of its block's planes.
        unsafe { stages::spread_filters(simd, filters, (rows, blocks.block(block)), taps, to) };
    })?;

    let sums = if weight_grad.is_some() { by_tap.len() } else { 0 };
    let lengths = [plan.pixel_room(blocks.size), by_source.len(), by_target.len(), sums];
    let whole = groups * blocks.len();
    workers.run_with(whole * slices.len(), lengths, |task, [pixels, windows, points, sums]| {
        let (slice, task) = (slices.block(task / whole), task % whole);
        let (group, block) = (task / blocks.len(), task % blocks.len());
        let (targets, bundles) = (blocks.block(block), share(plan.bundles, groups, group));
        for bundle in bundles.clone() {
            let (tiles, columns) = (plan.tiles(bundle), targets.len());
            for (row, patch) in plan.rows(bundle) {
                let to = (Shared::new(windows).skip(row * by_source.pitch), by_source);
                // SAFETY: `windows` is this task's own.
                unsafe {
                    stages::spread(
                        simd,
                        (source, Spread::Windows),
                        (patch, slice.clone()),
                        pixels,
                        to,
                    )
                };
            }
            if let Some(&(input, _)) = weight_grad {
                for (row, patch) in plan.rows(bundle) {
                    let to = (Shared::new(points).skip(row * by_target.pitch), by_target);
                    let part = (patch, targets.clone());
                    // SAFETY: `points` is this task's own.
                    unsafe { stages::spread(simd, (input, Spread::Tiles), part, pixels, to) };
                }
            }
            Prefetch::next(|prefetch| {
                for next in plan.patches((bundle + 1) % plan.bundles) {
                    weight_grad
                        .iter()
                        .for_each(|(input, _)| input.request(prefetch, next, &targets));
                    source.request(prefetch, stages::band(next, 1), &slice);
                }
                sink.iter().for_each(|sink| {
                    plan.patches(bundle).for_each(|patch| sink.request(prefetch, patch, &targets))
                });
            });
            if weight_grad.is_some() {
                let accumulate = bundle > bundles.start;
                Products {
                    rows: slice.len(),
                    depth: tiles,
                    columns,
                    transposed: true,
                    accumulate,
                    cold: [false; 2],
                }
                .run(
                    simd,
                    [(windows, by_source), (points, by_target)],
                    (sums, by_tap),
                );
            }
            if let Some(sink) = sink {
                let weights = (&weights[block * by_tap.len()..], by_tap);
                Products {
                    rows: tiles,
                    depth: sources,
                    columns,
                    transposed: false,
                    accumulate: false,
                    cold: [false; 2],
                }
                .run(simd, [(windows, by_source), weights], (points, by_target));
                let part = (plan.patches(bundle), targets.clone());
                // SAFETY: only this task has this block of this bundle, which is also the slot.
                unsafe { stages::gather(simd, (points, by_target), part, pixels, (sink, bundle)) };
            }
        }
        if let Some((_, total)) = weight_grad {
            let to = (total.group(group), filters.dims, false);
            // SAFETY: each task has its own block of its group's copy.
            unsafe { stages::gather_filters(simd, (sums, by_tap), (slice, targets), pixels, to) };
        }
    })
}
