//! The weight gradient of a dense convolution, for any window.
//!
//! A task sums one block of input and output channels over one group of patches, as the product of
//! the transposed band with the output's gradient, and transposes the sum into the weights' layout.

use std::ops::Range;

use super::direct::{self, Panels};
use super::sweep::Sweep;
use crate::Result;
use crate::cpu::gemm::{Product, panel};
use crate::cpu::matrix::Matrix;
use crate::cpu::patch::{Blocks, Patch, Tiling};
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::{Pairs, Simd};
use crate::cpu::sink::{Results, Sink};
use crate::cpu::source::Source;
use crate::cpu::sums::WeightSums;
use crate::cpu::walk::Walk;
use crate::cpu::workers::{Shared, Workers};
use crate::ops::{ConvShape, Window};

/// The most weights in a task's block, so that it stays in cache.
const BLOCK: usize = 80 << 10;
/// The pixels that make a group's own copy of the gradient worth writing and adding: of small
/// weights, and of large ones.
const GROUP_PIXELS: [usize; 2] = [192, 384];

pub(super) struct WeightGradient {
    shape: ConvShape,
    sweep: Sweep,
    tiling: Tiling,
    pub groups: usize,
}

impl WeightGradient {
    pub(super) fn new(shape: ConvShape) -> Self {
        let (output, stride) = (shape.output(), shape.window.stride);
        let floats = shape.input.c.min(128) * stride * stride + shape.filters.min(128);
        let tiling = direct::tiling(output, 1, floats);
        let weights = shape.weights().elements();
        let groups = output.pixels() / GROUP_PIXELS[usize::from(weights > 16 << 10)];
        let groups = groups.min((1 << 20) / weights).min(tiling.len()).clamp(1, 128);
        Self { shape, sweep: Sweep::forward(shape.window), tiling, groups: 1 << groups.ilog2() }
    }

    /// Whether a task can compute its channels of the input's gradient too, from what it has already
    /// read. That pays for 1x1 layers on large maps, whose speed is that of memory.
    pub(super) fn can_fuse(&self) -> bool {
        let ConvShape { window, .. } = self.shape;
        (window.size, window.stride) == (1, 1)
            && self.groups >= 16
            && self.shape.weights().elements() <= BLOCK / 2
    }

    /// Whether a block has a row per filter, as the weights do, and so needs no transposing. The
    /// input's pixels must then be rows of whole vectors, and fill a tile as well as the filters would.
    fn by_filter<S: Simd>(&self) -> bool {
        let ConvShape { input, filters, window, .. } = self.shape;
        let fills = input.c >= filters || input.c.is_multiple_of(panel::<S>());
        window == Window::new(1, 1, 0) && input.c.is_multiple_of(S::LANES) && fills
    }

    /// With `fused`, which needs [`Self::can_fuse`], also fills that sink, using a slot per group.
    pub(super) fn run<S: Simd>(
        &self,
        (simd, pairs): (S, Option<S::Pairs>),
        workers: &Workers,
        (input, grad): (Source, Source),
        sums: WeightSums,
        fused: Option<(&Panels<S>, &Sink)>,
    ) -> Result<()> {
        let (inputs, outputs) = match fused {
            Some((panels, _)) => self.fused_blocks::<S>(workers, panels.width()),
            None => self.blocks::<S>(workers),
        };
        let (largest, blocks) = (self.tiling.largest(), inputs.len() * outputs.len());
        let maps =
            [self.sweep.band(largest).pixels() * inputs.size, largest.pixels() * outputs.size];
        let block = self.shape.window.size.pow(2) * inputs.size * outputs.size;
        let lengths = [maps[0], maps[1], maps[0] + maps[1], block];
        workers.run_with(self.groups * blocks, lengths, |task, [band, grads, words, block]| {
            let (group, index) = (task / blocks, task % blocks);
            let (inputs, outputs) =
                (inputs.block(index / outputs.len()), outputs.block(index % outputs.len()));
            let (channels, pitch) = (inputs.len(), outputs.len().next_multiple_of(S::LANES));
            for (index, (patch, next)) in self.tiling.with_next(self.groups, group).enumerate() {
                input.read(simd, self.sweep.band(patch), inputs.clone(), band, channels);
                grad.read(simd, patch, outputs.clone(), grads, pitch);
                Prefetch::next(|prefetch| {
                    grad.request(prefetch, next, &outputs);
                    input.request(prefetch, self.sweep.band(next), &inputs);
                    fused.iter().for_each(|(_, sink)| sink.request(prefetch, patch, &inputs));
                });
                let sum = (&mut *block, index > 0);
                let factors = [(&*band, channels), (&*grads, pitch)];
                self.add_patch((simd, pairs), (patch, outputs.len()), factors, words, sum);
                if let Some((panels, sink)) = fused {
                    let (target, padded) =
                        ((patch, inputs.clone()), channels.next_multiple_of(S::LANES));
                    panels.multiply(simd, target.clone(), (grads, pitch), words, (band, padded));
                    // SAFETY: each task has its own pair of a group, which is its slot, and inputs.
                    unsafe { sink.write(simd, group, target, Results::new(band, patch.w, padded)) };
                }
            }
            // SAFETY: each task has its own block of its group's copy.
            unsafe { self.store(simd, (block, pitch), (inputs, outputs), sums.group(group)) };
        })?;
        sums.finish(simd, workers);
        Ok(())
    }

    /// Multiplies a patch's band and gradients, each given with its pitch, into `block`.
    fn add_patch<S: Simd>(
        &self,
        (simd, pairs): (S, Option<S::Pairs>),
        (patch, filters): (Patch, usize),
        [(mut band, channels), (mut grads, pitch)]: [(&[f32], usize); 2],
        words: &mut [f32],
        (block, accumulate): (&mut [f32], bool),
    ) {
        let (size, window) = (self.shape.window.size, self.sweep.band(patch));
        let (_, mut depth) = self.sweep.sources(&self.sweep.phases[0], patch, channels);
        if let Some(pairs) = pairs {
            // Each pixel in the first half of the patch shares its words with one in the second.
            let (count, step) = match depth.runs {
                1 => (&mut depth.run, depth.inner),
                _ => (&mut depth.runs, depth.outer),
            };
            let (offset, second) = (count.div_ceil(2) * step, *count / 2 * step);
            *count = count.div_ceil(2);
            let (len, half) = (window.pixels() * channels, depth.runs * depth.run * pitch);
            let (left, right) = words.split_at_mut((len - second).next_multiple_of(S::LANES));
            pairs.fold(simd, left, &band[..len], offset);
            pairs.fold(simd, &mut right[..half], &grads[..patch.pixels() * pitch], half);
            (band, grads) = (left, right);
        }
        if self.by_filter::<S>() {
            let product = Product {
                left: grads,
                rows: Walk::even(filters, 1),
                depth: Walk::even(depth.run, pitch),
                right: band,
                pitch: channels,
                columns: channels,
                result: block,
                result_rows: Walk::even(filters, channels),
                accumulate,
            };
            return product.run(simd, pairs);
        }
        let product = Product {
            left: band,
            rows: Walk { runs: size, outer: window.w * channels, run: size * channels, inner: 1 },
            depth,
            right: grads,
            pitch,
            columns: pitch,
            result: block,
            result_rows: Walk::even(size * size * channels, pitch),
            accumulate,
        };
        product.run(simd, pairs);
    }

    /// Whole panels of input channels, with all filters.
    fn fused_blocks<S: Simd>(&self, workers: &Workers, panel: usize) -> (Blocks, Blocks) {
        let parts = workers.threads().div_ceil(self.groups);
        (
            Blocks::split(self.shape.input.c, parts, panel),
            Blocks::split(self.shape.filters, 1, S::LANES),
        )
    }

    /// Halves the longer side until a block fits the cache and every thread has work.
    fn blocks<S: Simd>(&self, workers: &Workers) -> (Blocks, Blocks) {
        let (channels, filters) = (self.shape.input.c, self.shape.filters);
        let (taps, mut parts) = (self.shape.window.size.pow(2), [1, 1]);
        loop {
            let inputs = Blocks::split(channels, parts[0], S::LANES);
            let outputs = Blocks::split(filters, parts[1], S::LANES);
            let fits = taps * inputs.size * outputs.size <= BLOCK;
            let enough = inputs.len() * outputs.len() >= workers.parts_wanted(self.groups);
            let narrow = [inputs.size <= S::LANES, outputs.size <= panel::<S>()];
            if (fits && enough) || narrow == [true; 2] {
                return (inputs, outputs);
            }
            parts[usize::from(!narrow[1] && (narrow[0] || outputs.size > inputs.size))] *= 2;
        }
    }

    /// # Safety
    /// No other task may write this block of `to`.
    unsafe fn store<S: Simd>(
        &self,
        simd: S,
        (block, pitch): (&[f32], usize),
        (inputs, outputs): (Range<usize>, Range<usize>),
        to: Shared<f32>,
    ) {
        let (channels, taps) = (self.shape.input.c, self.shape.window.size.pow(2));
        if self.by_filter::<S>() {
            for (filter, row) in outputs.zip(block.chunks_exact(inputs.len())) {
                let start = filter * channels + inputs.start;
                // SAFETY: this row lies within the caller's block.
                unsafe { to.part(start..start + row.len()) }.copy_from_slice(row);
            }
            return;
        }
        // With all input channels, a filter's taps follow one another and are one run.
        let (runs, rows) =
            if inputs.len() == channels { (1, taps * channels) } else { (taps, inputs.len()) };
        for tap in 0..runs {
            let matrix = Matrix {
                values: &block[tap * rows * pitch..],
                rows,
                columns: outputs.len(),
                pitch,
            };
            let to = to.skip((outputs.start * taps + tap) * channels + inputs.start);
            // SAFETY: these rows lie within the caller's block.
            unsafe { matrix.transpose_shared(simd, to, rows, taps * channels) };
        }
    }
}
