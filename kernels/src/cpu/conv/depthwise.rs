//! Depthwise convolution, with a vector of channels' taps in registers.
//!
//! The backward pass computes both gradients in one sweep over the input's pixels, because each of
//! them meets the same output gradients in both.

use super::sweep::{Phase, Places, Sweep};
use crate::Result;
use crate::cpu::patch::{Blocks, Patch, Tiling};
use crate::cpu::simd::Simd;
use crate::cpu::sink::{Results, Sink};
use crate::cpu::source::Source;
use crate::cpu::sums::WeightSums;
use crate::cpu::transpose::Matrix;
use crate::cpu::workers::Workers;
use crate::ops::{ConvShape, Dims};

pub(super) struct Depthwise {
    sweep: Sweep,
    tiling: Tiling,
    channels: usize,
    taps: usize,
    /// Runs of patches; each needs a slot in the sink.
    pub groups: usize,
}

impl Depthwise {
    pub(super) fn forward(shape: ConvShape) -> Self {
        Self::new(shape, Sweep::forward(shape.window), shape.output())
    }

    pub(super) fn backward(shape: ConvShape) -> Self {
        Self::new(shape, Sweep::backward(shape.window), shape.input)
    }

    fn new(shape: ConvShape, sweep: Sweep, target: Dims) -> Self {
        let area = if shape.window.stride == 1 { 224 } else { 64 };
        let tiling = Tiling::new(target, sweep.target_step, area, 28);
        let (taps, groups) = (shape.window.size.pow(2), tiling.len().min(128));
        Self { sweep, tiling, channels: target.c, taps, groups }
    }

    /// Sweeps over `source` into `sink`; given the forward pass's input, also sums the weights'
    /// gradient.
    pub(super) fn run<S: Simd>(
        &self,
        simd: S,
        workers: &Workers,
        (source, weights): (Source, &[f32]),
        sink: Option<Sink>,
        learn: Option<(Source, WeightSums)>,
    ) -> Result<()> {
        let parts = self.channels.div_ceil(192).max(workers.parts_wanted(self.groups));
        let (blocks, largest) =
            (Blocks::split(self.channels, parts, S::LANES), self.tiling.largest());
        let pixels = [self.sweep.band(largest).pixels(), largest.pixels(), largest.pixels()];
        let lengths =
            [pixels[0], pixels[1], pixels[2], self.taps, self.taps].map(|n| n * blocks.size);
        workers.run_with(
            self.groups * blocks.len(),
            lengths,
            |task, [band, input, results, filters, sums]| {
                let (group, channels) = (task / blocks.len(), blocks.block(task % blocks.len()));
                let (rows, pitch) = (channels.len(), channels.len().next_multiple_of(S::LANES));
                let values = &weights[channels.start * self.taps..];
                Matrix { values, rows, columns: self.taps, pitch: self.taps }
                    .transpose(simd, filters, pitch, pitch);
                sums.fill(0.0);
                for patch in self.tiling.group(self.groups, group) {
                    source.read(simd, self.sweep.band(patch), channels.clone(), band, pitch);
                    if let Some((source, _)) = &learn {
                        source.read(simd, patch, channels.clone(), input, pitch);
                    }
                    let mut pass = Pass { band, input, results, filters, sums, pitch };
                    for phase in &self.sweep.phases {
                        match learn {
                            Some(_) => pass.phase::<S, true>(simd, &self.sweep, phase, patch),
                            None => pass.phase::<S, false>(simd, &self.sweep, phase, patch),
                        }
                    }
                    if let Some(sink) = &sink {
                        let results = Results::new(results, patch.w, pitch);
                        // SAFETY: each task has its own pair of a group, which is its slot, and a block.
                        unsafe { sink.write(simd, group, (patch, channels.clone()), results) };
                    }
                }
                if let Some((_, total)) = &learn {
                    let own = channels.start * self.taps..channels.end * self.taps;
                    // SAFETY: as above.
                    let to = unsafe { total.group(group).part(own) };
                    let sums = Matrix { values: sums, rows: self.taps, columns: rows, pitch };
                    sums.transpose(simd, to, self.taps, self.taps);
                }
            },
        )?;
        sink.into_iter().for_each(|sink| sink.finish(simd));
        learn.into_iter().for_each(|(_, total)| total.finish(simd, workers));
        Ok(())
    }
}

/// One patch in scratch memory; pixels and taps are all `pitch` apart.
struct Pass<'a> {
    band: &'a [f32],
    input: &'a [f32],
    results: &'a mut [f32],
    filters: &'a [f32],
    sums: &'a mut [f32],
    pitch: usize,
}

impl Pass<'_> {
    /// Takes the phase's taps in batches of the sizes that a 3x3 kernel has at strides 1 and 2.
    fn phase<S: Simd, const LEARN: bool>(
        &mut self,
        simd: S,
        sweep: &Sweep,
        phase: &Phase,
        patch: Patch,
    ) {
        let places =
            (sweep.sources(phase, patch, self.pitch), sweep.targets(phase, patch, self.pitch));
        let (width, columns, pitch) = (sweep.band(patch).w, phase.size[1], self.pitch);
        let tap = |i: usize| ((i / columns * width + i % columns) * pitch, phase.taps[i] * pitch);
        let mut done = 0;
        loop {
            let (next, add) = (|i| tap(done + i), done > 0);
            done += match phase.taps.len() - done {
                0 => self.taps::<S, 0, LEARN>(simd, places, [], add),
                1 => self.taps::<S, 1, LEARN>(simd, places, std::array::from_fn(next), add),
                2..4 => self.taps::<S, 2, LEARN>(simd, places, std::array::from_fn(next), add),
                4..9 => self.taps::<S, 4, LEARN>(simd, places, std::array::from_fn(next), add),
                _ => self.taps::<S, 9, LEARN>(simd, places, std::array::from_fn(next), add),
            };
            if done == phase.taps.len() {
                return;
            }
        }
    }

    /// Applies `N` taps, each an offset in the band and one in the filters, and returns `N`.
    #[allow(clippy::needless_range_loop, reason = "indices keep the taps in registers")]
    fn taps<S: Simd, const N: usize, const LEARN: bool>(
        &mut self,
        simd: S,
        ((source, from), (target, to)): (Places, Places),
        taps: [(usize, usize); N],
        add: bool,
    ) -> usize {
        let reach = taps.iter().map(|tap| tap.0 + S::LANES).max().unwrap_or(0);
        let (band, input, results) = (self.band, self.input, &mut *self.results);
        vectorised!(simd, {
            for c in (0..self.pitch).step_by(S::LANES) {
                let (mut weights, mut sums) = ([simd.splat(0.0); N], [simd.splat(0.0); N]);
                for t in 0..N {
                    weights[t] = simd.get(self.filters, taps[t].1 + c);
                    sums[t] = simd.get(self.sums, taps[t].1 + c);
                }
                for y in 0..to.runs {
                    for x in 0..to.run {
                        let window = &band[source + y * from.outer + x * from.inner + c..][..reach];
                        let at = target + y * to.outer + x * to.inner + c;
                        let mut result = if add { simd.get(results, at) } else { simd.splat(0.0) };
                        let input = if LEARN { simd.get(input, at) } else { result };
                        for t in 0..N {
                            // SAFETY: `reach` covers a vector at every tap's offset.
                            let value = unsafe { simd.read(window.as_ptr().add(taps[t].0)) };
                            result = simd.fma(weights[t], value, result);
                            if LEARN {
                                sums[t] = simd.fma(input, value, sums[t]);
                            }
                        }
                        simd.put(results, at, result);
                    }
                }
                for t in 0..N {
                    simd.put(self.sums, taps[t].1 + c, sums[t]);
                }
            }
        });
        N
    }
}
