//! Dense convolution and its input gradient, for any window.
//!
//! A task reads the band of source pixels under its patch, with channels dense, so that each kernel
//! row is one contiguous run, and multiplies it in place with weights packed into panels.

use std::ops::Range;

use super::filters::Filters;
use super::sweep::Sweep;
use crate::Result;
use crate::cpu::gemm::{Product, panel};
use crate::cpu::matrix::Matrix;
use crate::cpu::patch::{Blocks, Patch, Tiling};
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::{Pairs, Simd};
use crate::cpu::sink::{Results, Sink};
use crate::cpu::source::Source;
use crate::cpu::walk::Walk;
use crate::cpu::workers::{Scratch, Workers};
use crate::ops::Dims;

/// The most weights in a task's block, so that they stay in cache from one patch to the next.
const CACHED_WEIGHTS: usize = 160 << 10;

/// Patches whose pixels, with `floats` of band and results each, stay in cache beside the weights.
pub(super) fn tiling(target: Dims, unit: usize, floats: usize) -> Tiling {
    if target.h == 1 && unit == 1 {
        let area = (8192 / floats).clamp(48, 192);
        return Tiling::new(target, 1, area, area);
    }
    Tiling::new(target, unit, (32768 / floats).clamp(56, 256), 32)
}

/// Weights as `[panel][phase][tap][source channel][panel's target channel]`.
pub(super) struct Panels<'a, S: Simd> {
    values: Scratch<'a>,
    sweep: &'a Sweep,
    pairs: Option<S::Pairs>,
    sources: usize,
    /// Rows per tap: a source channel each, or with `pairs` two.
    rows: usize,
    /// Floats in one panel.
    size: usize,
    columns: Blocks,
}

impl<'a, S: Simd> Panels<'a, S> {
    /// Panels are as wide as a tile, unless `groups` times their number would leave threads idle.
    pub(super) fn pack(
        (simd, pairs): (S, Option<S::Pairs>),
        workers: &'a Workers,
        filters: Filters,
        (sweep, groups): (&'a Sweep, usize),
    ) -> Result<Self> {
        let Dims { n, c, .. } = filters.dims;
        let (sources, targets) = if filters.backward { (n, c) } else { (c, n) };
        let taps: Vec<_> = sweep.phases.iter().flat_map(|phase| &phase.taps).collect();
        let columns = Blocks::split(targets, targets.div_ceil(panel::<S>()), S::LANES);
        let columns = columns.at_least(workers.threads().div_ceil(groups), S::LANES);
        let (rows, pitch) =
            (if pairs.is_some() { sources.div_ceil(2) } else { sources }, columns.size);
        let values = workers.scratch(columns.len() * taps.len() * rows * pitch)?;
        workers.run_with(columns.len() * taps.len(), [sources * pitch], |task, [floats]| {
            let (tap, targets) = (*taps[task % taps.len()], columns.block(task / taps.len()));
            // SAFETY: each task has its own matrix.
            let to =
                unsafe { values.shared().part(task * rows * pitch..(task + 1) * rows * pitch) };
            let Some(pairs) = pairs else {
                return filters.pack(simd, tap, (0..sources, targets), to, pitch);
            };
            filters.pack(simd, tap, (0..sources, targets.clone()), floats, pitch);
            let matrix = Matrix { values: floats, rows: sources, columns: targets.len(), pitch };
            pairs.pair_rows(simd, (to, pitch), matrix);
        })?;
        Ok(Self { values, sweep, pairs, sources, rows, size: taps.len() * rows * pitch, columns })
    }

    /// The target channels in a panel.
    pub(super) fn width(&self) -> usize {
        self.columns.size
    }

    /// Computes the `targets` channels, which start on a panel, of a patch from its band. A kernel
    /// wider than a pixel needs a dense band. `words` has room for the band in pairs.
    pub(super) fn multiply(
        &self,
        simd: S,
        (patch, targets): (Patch, Range<usize>),
        (mut band, mut band_pitch): (&[f32], usize),
        words: &mut [f32],
        (results, pitch): (&mut [f32], usize),
    ) {
        let window = self.sweep.band(patch);
        if let Some(pairs) = self.pairs {
            let (rows, columns) = match band_pitch == 2 * self.rows {
                true => (1, window.pixels() * band_pitch),
                false => (window.pixels(), self.sources),
            };
            pairs.pair_columns(
                simd,
                words,
                Matrix { values: band, rows, columns, pitch: band_pitch },
            );
            (band, band_pitch) = (words, self.rows);
        }
        for column in targets.clone().step_by(self.columns.size) {
            let mut right = &self.values[column / self.columns.size * self.size..];
            for phase in &self.sweep.phases {
                let (source, rows) = self.sweep.sources(phase, patch, band_pitch);
                let (target, result_rows) = self.sweep.targets(phase, patch, pitch);
                let [runs, width] = phase.size;
                let product = Product {
                    left: band.get(source..).unwrap_or_default(),
                    rows,
                    depth: Walk {
                        runs,
                        outer: window.w * band_pitch,
                        run: width * self.rows,
                        inner: 1,
                    },
                    right,
                    pitch: self.columns.size,
                    columns: self.columns.size.min(targets.end - column),
                    result: results.get_mut(target + column - targets.start..).unwrap_or_default(),
                    result_rows,
                    accumulate: false,
                };
                product.run(simd, self.pairs);
                right = &right[phase.taps.len() * self.rows * self.columns.size..];
            }
        }
    }
}

/// Fills `sink`, which needs a slot per group of `tiling`.
pub(super) fn convolve<S: Simd>(
    simd: S,
    workers: &Workers,
    (source, panels): (Source, &Panels<S>),
    tiling: Tiling,
    sink: Sink,
) -> Result<()> {
    let (channels, largest, groups) = (source.dims.c, tiling.largest(), tiling.groups());
    let cached = panels.columns.len().div_ceil((CACHED_WEIGHTS / panels.size).max(1));
    let parts = cached.max(workers.parts_wanted(groups));
    let blocks = Blocks::split(sink.dims.c, parts, panels.columns.size);
    let pixels = panels.sweep.band(largest).pixels();
    let lengths = [pixels * channels, pixels * panels.rows, largest.pixels() * blocks.size];
    workers.run_with(blocks.len() * groups, lengths, |task, [band, words, results]| {
        let (group, targets) = (task % groups, blocks.block(task / groups));
        let pitch = targets.len().next_multiple_of(S::LANES);
        for (patch, next) in tiling.with_next(groups, group) {
            source.read(simd, panels.sweep.band(patch), 0..channels, band, channels);
            Prefetch::next(|prefetch| {
                source.request(prefetch, panels.sweep.band(next), &(0..channels));
                sink.request(prefetch, patch, &targets);
            });
            let part = (patch, targets.clone());
            panels.multiply(simd, part.clone(), (band, channels), words, (results, pitch));
            // SAFETY: each task has its own pair of a group, which is also its slot, and a block.
            unsafe { sink.write(simd, group, part, Results::new(results, patch.w, pitch)) };
        }
    })?;
    sink.finish(simd);
    Ok(())
}
