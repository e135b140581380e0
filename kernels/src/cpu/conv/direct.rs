//! Dense convolution and its input gradient, for any window.
//!
//! A task reads the band of source pixels under its patch, with channels dense, so that each kernel
//! row is one contiguous run, and multiplies it in place with weights packed into panels.

use std::ops::Range;

use super::filters::Filters;
use super::sweep::Sweep;
use crate::Result;
use crate::cpu::gemm::{Product, Walk, panel};
use crate::cpu::patch::{Blocks, Patch, Tiling};
use crate::cpu::simd::Simd;
use crate::cpu::sink::{Results, Sink};
use crate::cpu::source::Source;
use crate::cpu::workers::{Scratch, Workers};
use crate::ops::Dims;

/// Patches whose pixels, with `floats` of band and results each, stay in cache beside the weights.
pub(super) fn tiling(target: Dims, unit: usize, floats: usize) -> Tiling {
    if target.h == 1 && unit == 1 {
        let area = (8192 / floats).clamp(48, 192);
        return Tiling::new(target, 1, area, area);
    }
    Tiling::new(target, unit, (32768 / floats).clamp(56, 256), 32)
}

/// Weights as `[panel][phase][tap][source channel][panel's target channel]`.
pub(super) struct Panels<'a> {
    values: Scratch<'a>,
    sweep: &'a Sweep,
    sources: usize,
    /// Floats in one panel.
    size: usize,
    columns: Blocks,
}

impl<'a> Panels<'a> {
    pub(super) fn pack<S: Simd>(
        simd: S,
        workers: &'a Workers,
        filters: Filters,
        sweep: &'a Sweep,
    ) -> Result<Self> {
        let Dims { n, c, .. } = filters.dims;
        let (sources, targets) = if filters.backward { (n, c) } else { (c, n) };
        let taps: Vec<_> = sweep.phases.iter().flat_map(|phase| &phase.taps).collect();
        let columns = Blocks::split(targets, targets.div_ceil(panel::<S>()), S::LANES);
        let matrix = sources * columns.size;
        let mut values = workers.scratch(columns.len() * taps.len() * matrix)?;
        workers.for_each(values.chunks_exact_mut(matrix), |index, to| {
            let block = (0..sources, columns.block(index / taps.len()));
            filters.pack(simd, *taps[index % taps.len()], block, to, columns.size);
        });
        Ok(Self { values, sweep, sources, size: taps.len() * matrix, columns })
    }

    /// Computes the `targets` channels, which start on a panel, of a patch from its band.
    pub(super) fn multiply<S: Simd>(
        &self,
        simd: S,
        (patch, targets): (Patch, Range<usize>),
        (band, band_pitch): (&[f32], usize),
        (results, pitch): (&mut [f32], usize),
    ) {
        let band_row = self.sweep.band(patch).w * band_pitch;
        for column in targets.clone().step_by(self.columns.size) {
            let mut right = &self.values[column / self.columns.size * self.size..];
            for phase in &self.sweep.phases {
                let (source, rows) = self.sweep.sources(phase, patch, band_pitch);
                let (target, result_rows) = self.sweep.targets(phase, patch, pitch);
                let [runs, width] = phase.size;
                let product = Product {
                    left: band.get(source..).unwrap_or_default(),
                    rows,
                    depth: Walk { runs, outer: band_row, run: width * self.sources, inner: 1 },
                    right,
                    pitch: self.columns.size,
                    columns: self.columns.size.min(targets.end - column),
                    result: results.get_mut(target + column - targets.start..).unwrap_or_default(),
                    result_rows,
                    accumulate: false,
                };
                product.run(simd);
                right = &right[phase.taps.len() * self.sources * self.columns.size..];
            }
        }
    }
}

/// Fills `sink`, which needs a slot per patch.
pub(super) fn convolve<S: Simd>(
    simd: S,
    workers: &Workers,
    (source, panels): (Source, &Panels),
    tiling: Tiling,
    sink: Sink,
) -> Result<()> {
    let (channels, largest) = (source.dims.c, tiling.largest());
    // A block's weights should stay in cache from one patch to the next.
    let cached = panels.columns.len().div_ceil((CACHED_WEIGHTS / panels.size).max(1));
    let parts = cached.max(workers.parts_wanted(tiling.len()));
    let blocks = Blocks::split(sink.dims.c, parts, panels.columns.size);
    let lengths = [panels.sweep.band(largest).pixels() * channels, largest.pixels() * blocks.size];
    workers.run_with(blocks.len() * tiling.len(), lengths, |task, [band, results]| {
        let (slot, targets) = (task % tiling.len(), blocks.block(task / tiling.len()));
        let (patch, pitch) = (tiling.patch(slot), targets.len().next_multiple_of(S::LANES));
        source.read(simd, panels.sweep.band(patch), 0..channels, band, channels);
        panels.multiply(simd, (patch, targets.clone()), (band, channels), (results, pitch));
        // SAFETY: each task has its own pair of a patch, which is also its slot, and a block.
        unsafe { sink.write(simd, slot, (patch, targets), Results::new(results, patch.w, pitch)) };
    })?;
    sink.finish(simd);
    Ok(())
}

const CACHED_WEIGHTS: usize = 160 << 10;
