//! The schedule for small maps with many channels: the pixels are transformed once, a wave of bundles
//! at a time, and each task transforms the taps that it needs just before it multiplies them.

use std::ops::Range;

use super::Winograd;
use super::stages::{self, CHUNK, Planes, Products, Spread, TAP_ROWS, tiles};
use crate::Result;
use crate::cpu::conv::filters::{Filters, request_block};
use crate::cpu::patch::{Blocks, share};
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::{MAX_LANES, Simd};
use crate::cpu::sink::Sink;
use crate::cpu::source::Source;
use crate::cpu::sums::WeightSums;
use crate::cpu::workers::{Scratch, Shared, Workers};

/// Bundles in a wave, which bounds the scratch memory for any batch size.
const WAVE: usize = 8;

pub(super) fn run<S: Simd>(
    simd: S,
    workers: &Workers,
    plan: &Winograd,
    (source, filters): (Source, Filters),
    sink: Option<&Sink>,
    weight_grad: Option<&(Source, WeightSums)>,
) -> Result<()> {
    for bundles in Blocks::of_size(plan.bundles, WAVE).iter() {
        let wave = Wave { simd, workers, plan, bundles };
        let windows = wave.spread(source, Spread::Windows)?;
        if let Some(sink) = sink {
            wave.convolve(&windows, filters, sink)?;
        }
        if let Some((input, sums)) = weight_grad {
            wave.weight_gradient(&windows, &wave.spread(*input, Spread::Tiles)?, filters, sums)?;
        }
    }
    Ok(())
}

struct Wave<'a, S> {
    simd: S,
    workers: &'a Workers,
    plan: &'a Winograd,
    bundles: Range<usize>,
}

/// A wave's points, as one set of planes per bundle and chunk of channels.
struct Points<'a> {
    values: Scratch<'a>,
    planes: Planes,
    chunks: Blocks,
}

impl Points<'_> {
    /// The planes of the wave's `bundle`th bundle, from `channel` on.
    fn at(&self, bundle: usize, channel: usize) -> (&[f32], Planes) {
        (&self.values[self.offset(bundle, channel)..], self.planes)
    }

    fn offset(&self, bundle: usize, channel: usize) -> usize {
        (bundle * self.chunks.len() + channel / CHUNK) * self.planes.len() + channel % CHUNK
    }
}

impl<'a, S: Simd> Wave<'a, S> {
    fn spread(&self, source: Source, how: Spread) -> Result<Points<'a>> {
        let (planes, chunks) =
            (Planes::new(self.plan.most_tiles(), CHUNK), Blocks::of_size(source.dims.c, CHUNK));
        let values = self.workers.scratch(self.bundles.len() * chunks.len() * planes.len())?;
        let points = Points { values, planes, chunks };
        let bundles = self.bundles.clone().enumerate();
        let patches: Vec<_> =
            bundles.flat_map(|(i, bundle)| self.plan.rows(bundle).map(move |at| (i, at))).collect();
        let chunks = self.blocks(source.dims.c, CHUNK, patches.len());
        self.workers.run_with(
            patches.len() * chunks.len(),
            [self.plan.pixel_room(0)],
            |task, [pixels]| {
                let ((bundle, (row, patch)), chunk) =
                    (patches[task / chunks.len()], chunks.block(task % chunks.len()));
                if let Some(&(_, (_, next))) = patches.get((task + 1) / chunks.len()) {
                    let channels = chunks.block((task + 1) % chunks.len());
                    Prefetch::next(|prefetch| {
                        source.request(prefetch, stages::band(next, 1), &channels)
                    });
                }
                let to = points
                    .values
                    .shared()
                    .skip(points.offset(bundle, chunk.start) + row * planes.pitch);
                // SAFETY: each task has its own rows and channels of its chunk's planes.
                unsafe {
                    stages::spread(self.simd, (source, how), (patch, chunk), pixels, (to, planes))
                };
            },
        )?;
        Ok(points)
    }

    /// Blocks of at most `size` channels, smaller if that gives `others` tasks too few for the threads.
    fn blocks(&self, channels: usize, mut size: usize, others: usize) -> Blocks {
        while size > MAX_LANES && channels.div_ceil(size) * others < 2 * self.workers.threads() {
            size /= 2;
        }
        Blocks::of_size(channels, size)
    }

    fn convolve(&self, windows: &Points, filters: Filters, sink: &Sink) -> Result<()> {
        let Self { simd, plan, .. } = *self;
        let blocks = self.blocks(plan.targets, 32, self.bundles.len());
        let all_sources = if filters.backward { filters.dims.n } else { filters.dims.c };
        let depth = Blocks::of_size(all_sources, CHUNK);
        let by_tap = Planes::new(depth.size, blocks.size);
        let by_target = Planes::new(plan.most_tiles(), blocks.size);
        let room = plan.pixel_room(blocks.size).max(9 * TAP_ROWS * blocks.size);
        // Tasks that share a bundle each transform the same taps, so this is the last resort.
        let whole = self.bundles.len() * blocks.len();
        let parts = self.workers.threads().div_ceil(whole).min(plan.pieces());
        let lengths = [room, by_tap.len(), by_target.len()];
        self.workers.run_with(whole * parts, lengths, |task, [pixels, weights, points]| {
            let (pieces, task) = (share(plan.pieces(), parts, task / whole), task % whole);
            let (index, targets) = (task / blocks.len(), blocks.block(task % blocks.len()));
            let bundle = self.bundles.start + index;
            let patches = |pieces: Range<usize>| pieces.flat_map(|piece| plan.piece(bundle, piece));
            let count = |pieces| patches(pieces).map(tiles).sum::<usize>();
            let (first, rows, columns) =
                (count(0..pieces.start), count(pieces.clone()), targets.len());
            if rows == 0 {
                return;
            }
            for sources in depth.iter() {
                let (block, to) =
                    ((sources.clone(), targets.clone()), (Shared::new(weights), by_tap));
                // SAFETY: `weights` is this task's own.
                unsafe { stages::spread_filters(simd, filters, block, pixels, to) };
                let (depth, accumulate) = (sources.len(), sources.start > 0);
                Prefetch::next(|prefetch| match sources.end < all_sources {
                    true => filters.request(
                        prefetch,
                        sources.end..all_sources.min(sources.end + CHUNK),
                        targets.clone(),
                    ),
                    false => patches(pieces.clone())
                        .for_each(|patch| sink.request(prefetch, patch, &targets)),
                });
                let (left, planes) = windows.at(index, sources.start);
                let factors = [(&left[first * planes.pitch..], planes), (weights, by_tap)];
                Products {
                    rows,
                    depth,
                    columns,
                    transposed: false,
                    accumulate,
                    cold: [true, false],
                }
                .run(simd, factors, (points, by_target));
            }
            for piece in pieces.clone() {
                let from = (&points[count(pieces.start..piece) * by_target.pitch..], by_target);
                let (part, slot) =
                    ((plan.piece(bundle, piece), targets.clone()), bundle * plan.pieces() + piece);
                // SAFETY: each task has its own pairs of a piece, which is a slot, and a block.
                unsafe { stages::gather(simd, from, part, pixels, (sink, slot)) };
            }
        })
    }

    fn weight_gradient(
        &self,
        windows: &Points,
        tiles: &Points,
        filters: Filters,
        total: &WeightSums,
    ) -> Result<()> {
        let (simd, columns) = (self.simd, tiles.chunks);
        let rows = self.blocks(filters.dims.n, CHUNK, columns.len());
        let by_tap = Planes::new(rows.size, CHUNK);
        self.workers.run_with(
            rows.len() * columns.len(),
            [9 * CHUNK, by_tap.len()],
            |task, [taps, sums]| {
                let block = (rows.block(task / columns.len()), columns.block(task % columns.len()));
                let weights = total.group(0).as_ptr();
                Prefetch::next(|prefetch| {
                    request_block(prefetch, weights, filters.dims, block.clone())
                });
                for (index, bundle) in self.bundles.clone().enumerate() {
                    let (rows, depth, columns) =
                        (block.0.len(), self.plan.tiles(bundle), block.1.len());
                    let (left, right) =
                        (windows.at(index, block.0.start), tiles.at(index, block.1.start));
                    Products {
                        rows,
                        depth,
                        columns,
                        transposed: true,
                        accumulate: index > 0,
                        cold: [true; 2],
                    }
                    .run(simd, [left, right], (sums, by_tap));
                }
                let to = (total.group(0), filters.dims, self.bundles.start > 0);
                // SAFETY: each task has its own block.
                unsafe { stages::gather_filters(simd, (sums, by_tap), block, taps, to) };
            },
        )
    }
}
