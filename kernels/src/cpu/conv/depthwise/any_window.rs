//! Depthwise convolution of any window and with any fused steps, a patch at a time.
//!
//! The backward pass computes both gradients in one sweep over the input's pixels, because each of
//! them meets the same output gradients in both.

use std::array::from_fn;

use crate::Result;
use crate::cpu::conv::sweep::{Phase, Sweep};
use crate::cpu::matrix::Matrix;
use crate::cpu::patch::{Blocks, Patch, Tiling};
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::Simd;
use crate::cpu::sink::{Results, Sink};
use crate::cpu::source::Source;
use crate::cpu::sums::WeightSums;
use crate::cpu::workers::Workers;
use crate::ops::{ConvShape, Dims};

/// The most cells in a patch.
const AREA: usize = 112;

pub(in crate::cpu) struct Depthwise {
    sweep: Sweep,
    tiling: Tiling,
    channels: usize,
    taps: usize,
    /// Runs of patches; each needs a slot in the sink.
    pub groups: usize,
}

impl Depthwise {
    pub(in crate::cpu) fn forward(shape: ConvShape) -> Self {
        Self::new(shape, Sweep::forward(shape.window), shape.output())
    }

    pub(in crate::cpu) fn backward(shape: ConvShape) -> Self {
        Self::new(shape, Sweep::backward(shape.window), shape.input)
    }

    fn new(shape: ConvShape, sweep: Sweep, target: Dims) -> Self {
        let area = if shape.window.stride == 1 { AREA } else { AREA / 4 };
        let tiling = Tiling::new(target, sweep.target_step, area, 14);
        let (taps, groups) = (shape.window.size.pow(2), tiling.groups());
        Self { sweep, tiling, channels: target.c, taps, groups }
    }

    /// Sweeps over `source` into `sink`; given the forward pass's input, also sums the weights'
    /// gradient.
    pub(in crate::cpu) fn run<S: Simd>(
        &self,
        simd: S,
        workers: &Workers,
        (source, weights): (Source, &[f32]),
        sink: Option<Sink>,
        weight_grad: Option<(Source, WeightSums)>,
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
                let (group, channels) = (task % self.groups, blocks.block(task / self.groups));
                let (rows, pitch) = (channels.len(), channels.len().next_multiple_of(S::LANES));
                let values = &weights[channels.start * self.taps..];
                Matrix { values, rows, columns: self.taps, pitch: self.taps }
                    .transpose(simd, filters, pitch, pitch);
                sums.fill(0.0);
                for (patch, next) in self.tiling.with_next(self.groups, group) {
                    Prefetch::next(|prefetch| {
                        weight_grad
                            .iter()
                            .for_each(|(input, _)| input.request(prefetch, next, &channels));
                        source.request(prefetch, self.sweep.band(next), &channels);
                        sink.iter().for_each(|sink| sink.request(prefetch, patch, &channels));
                    });
                    source.read(simd, self.sweep.band(patch), channels.clone(), band, pitch);
                    if let Some((source, _)) = &weight_grad {
                        source.read(simd, patch, channels.clone(), input, pitch);
                    }
                    let (input, band) = (weight_grad.is_some().then_some(&*input), &*band);
                    let mut pass = Pass { band, input, results, filters, sums, pitch };
                    for phase in &self.sweep.phases {
                        pass.phase(simd, &self.sweep, phase, patch);
                    }
                    if let Some(sink) = &sink {
                        let results = Results::new(results, patch.w, pitch);
                        // SAFETY: each task has its own pair of a group, which is its slot, and a block.
                        unsafe { sink.write(simd, group, (patch, channels.clone()), results) };
                    }
                }
                if let Some((_, total)) = &weight_grad {
                    let own = channels.start * self.taps..channels.end * self.taps;
                    // SAFETY: as above.
                    let to = unsafe { total.group(group).part(own) };
                    let sums = Matrix { values: sums, rows: self.taps, columns: rows, pitch };
                    sums.transpose(simd, to, self.taps, self.taps);
                }
            },
        )?;
        sink.into_iter().for_each(|sink| sink.finish(simd));
        weight_grad.into_iter().for_each(|(_, total)| total.finish(simd, workers));
        Ok(())
    }
}

/// One patch in scratch memory; pixels and taps are all `pitch` apart.
struct Pass<'a> {
    band: &'a [f32],
    /// The forward pass's input, if the weights' gradient is wanted.
    input: Option<&'a [f32]>,
    results: &'a mut [f32],
    filters: &'a [f32],
    sums: &'a mut [f32],
    pitch: usize,
}

impl Pass<'_> {
    /// Takes the phase's taps in batches of the sizes that a 3x3 kernel has at strides 1 and 2.
    fn phase<S: Simd>(&mut self, simd: S, sweep: &Sweep, phase: &Phase, patch: Patch) {
        let (width, columns, pitch) = (sweep.band(patch).w, phase.size[1], self.pitch);
        let ((source, from), (target, to)) =
            (sweep.sources(phase, patch, pitch), sweep.targets(phase, patch, pitch));
        let mut pixels = [[0; 2]; AREA];
        for (y, row) in pixels.chunks_mut(to.run.max(1)).take(to.runs).enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                *pixel = [
                    source + y * from.outer + x * from.inner,
                    target + y * to.outer + x * to.inner,
                ];
            }
        }
        let pixels = &pixels[..to.runs * to.run];
        let tap = |i: usize| [(i / columns * width + i % columns) * pitch, phase.taps[i] * pitch];
        let mut done = 0;
        loop {
            let (next, add) = (|i| tap(done + i), done > 0);
            done += match phase.taps.len() - done {
                0 => self.taps::<S, 0>(simd, pixels, [], add),
                1 => self.taps::<S, 1>(simd, pixels, from_fn(next), add),
                2..4 => self.taps::<S, 2>(simd, pixels, from_fn(next), add),
                4..9 => self.taps::<S, 4>(simd, pixels, from_fn(next), add),
                _ => self.taps::<S, 9>(simd, pixels, from_fn(next), add),
            };
            if done == phase.taps.len() {
                return;
            }
        }
    }

    /// Applies `N` taps, each an offset in the band and one in the filters, and returns `N`. Each
    /// pixel is an offset in the band and one in the patch; both rise from pixel to pixel.
    #[allow(clippy::needless_range_loop, reason = "indices keep the taps in registers")]
    fn taps<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        pixels: &[[usize; 2]],
        taps: [[usize; 2]; N],
        add: bool,
    ) -> usize {
        let Some(last) = pixels.last() else { return N };
        assert!(taps.iter().all(|tap| last[0] + tap[0] + self.pitch <= self.band.len()));
        assert!(last[1] + self.pitch <= self.results.len());
        let (band, results) = (self.band.as_ptr(), self.results.as_mut_ptr());
        prefetching!(simd, move |lines| for c in (0..self.pitch).step_by(S::LANES) {
            let mut registers = [simd.splat(0.0); N];
            for t in 0..N {
                registers[t] = simd.get(self.filters, taps[t][1] + c);
            }
            // Several pixels at once, since each one's products wait on one another.
            macro_rules! apply {
                ($pixels:expr, $count:literal) => {
                    // SAFETY: the assertions cover every vector of the last pixel.
                    unsafe {
                        let mut result = [simd.splat(0.0); $count];
                        for p in 0..result.len() {
                            lines.step(1);
                            if add {
                                result[p] = simd.read(results.add($pixels[p][1] + c));
                            }
                        }
                        for t in 0..N {
                            for p in 0..result.len() {
                                let value = simd.read(band.add($pixels[p][0] + c + taps[t][0]));
                                result[p] = simd.fma(registers[t], value, result[p]);
                            }
                        }
                        for p in 0..result.len() {
                            simd.write(results.add($pixels[p][1] + c), result[p]);
                        }
                    }
                };
            }
            let (fours, rest) = pixels.as_chunks::<4>();
            for &four in fours {
                apply!(four, 4);
            }
            for &one in rest {
                apply!([one], 1);
            }

            let Some(input) = self.input else { continue };
            for t in 0..N {
                registers[t] = simd.get(self.sums, taps[t][1] + c);
            }
            for &[source, target] in pixels {
                lines.step(1);
                let x = simd.get(input, target + c);
                for t in 0..N {
                    // SAFETY: as above.
                    let value = unsafe { simd.read(band.add(source + c + taps[t][0])) };
                    registers[t] = simd.fma(x, value, registers[t]);
                }
            }
            for t in 0..N {
                simd.put(self.sums, taps[t][1] + c, registers[t]);
            }
        });
        N
    }
}
