//! Writes a patch of results from a task's scratch memory to the output, and does on the way what
//! follows the operation: bias, residual and activation, or accumulation and a norm's gate.

use std::ops::Range;

use half::bf16;

use super::patch::Patch;
use super::simd::{Float, Simd};
use super::source::rows;
use super::sums::ChannelSums;
use super::workers::{Shared, Workers};
use crate::ops::{Activation, Dims, InputGradient};
use crate::{DType, Result, Span, SpanMut};

/// `activation(scale * value + bias + residual)`.
#[derive(Clone, Copy, Default)]
pub(super) struct Epilogue<'a> {
    pub scale: Option<Span<'a>>,
    pub bias: Option<Span<'a>>,
    pub residual: Option<Span<'a>>,
    pub activation: Activation,
}

/// Results in scratch memory, each pixel padded to whole vectors. A stride may be zero.
#[derive(Clone, Copy)]
pub(super) struct Results<'a> {
    pub values: &'a [f32],
    pub row: usize,
    pub pixel: usize,
}

impl<'a> Results<'a> {
    /// Rows of `width` pixels, `pitch` floats apart.
    pub(super) fn new(values: &'a [f32], width: usize, pitch: usize) -> Self {
        Self { values, row: width * pitch, pixel: pitch }
    }
}

pub(super) struct Sink<'a> {
    pub dims: Dims,
    target: Typed<'a>,
    sums: Option<ChannelSums<'a>>,
}

enum Typed<'a> {
    F32(Target<'a, f32>),
    Bf16(Target<'a, bf16>),
}

struct Target<'a, T> {
    values: Shared<'a, T>,
    step: Step<'a, T>,
    bounds: (f32, f32),
}

#[derive(Clone, Copy)]
enum Step<'a, T> {
    Store,
    Finish { scale: Option<&'a [f32]>, bias: Option<&'a [f32]>, residual: Option<&'a [T]> },
    Add,
    Gate { accumulate: bool, input: &'a [T], output: Option<&'a [T]>, affine: &'a [f32] },
}

impl<'a> Sink<'a> {
    /// `slots` is the number of partial sums: one for each task that shares a channel.
    pub(super) fn forward(
        workers: &'a Workers,
        (dims, slots): (Dims, usize),
        output: SpanMut<'a>,
        epilogue: Epilogue<'a>,
        sums: Option<SpanMut<'a>>,
    ) -> Result<Self> {
        let target = match output.dtype() {
            DType::Bf16 => Typed::Bf16(Target::forward(output, epilogue)?),
            _ => Typed::F32(Target::forward(output, epilogue)?),
        };
        let sums = sums.map(|sums| ChannelSums::new(workers, dims, slots, sums)).transpose()?;
        Ok(Self { dims, target, sums })
    }

    pub(super) fn plain(workers: &'a Workers, dims: Dims, output: SpanMut<'a>) -> Result<Self> {
        Self::forward(workers, (dims, 0), output, Epilogue::default(), None)
    }

    pub(super) fn backward(
        workers: &'a Workers,
        (dims, slots): (Dims, usize),
        gradient: InputGradient<'a>,
    ) -> Result<Self> {
        let (target, sums) = match gradient.values.dtype() {
            DType::Bf16 => Target::backward(gradient).map(|(to, sums)| (Typed::Bf16(to), sums))?,
            _ => Target::backward(gradient).map(|(to, sums)| (Typed::F32(to), sums))?,
        };
        let sums = sums.map(|sums| ChannelSums::new(workers, dims, slots, sums)).transpose()?;
        Ok(Self { dims, target, sums })
    }

    /// Writes a patch that lies within the image.
    ///
    /// # Safety
    /// No other task may write these channels of these pixels, or of this slot.
    pub(super) unsafe fn write<S: Simd>(
        &self,
        simd: S,
        slot: usize,
        (patch, channels): (Patch, Range<usize>),
        results: Results,
    ) {
        // SAFETY: the caller has this slot's channels to itself.
        let mut sums = self.sums.as_ref().map(|sums| unsafe { sums.slot(slot, &channels) });
        for y in 0..patch.h {
            let pixel = self.dims.pixel(patch.image, patch.y as usize + y, patch.x as usize);
            let run = Run {
                first: pixel * self.dims.c,
                pixels: patch.w,
                stride: self.dims.c,
                channels: channels.clone(),
                results: &results.values[y * results.row..],
                pitch: results.pixel,
                sums: sums.as_mut().map(|[first, second]| [&mut **first, &mut **second]),
            };
            // SAFETY: the caller has these elements to itself.
            unsafe {
                match &self.target {
                    Typed::F32(target) => target.write(simd, run),
                    Typed::Bf16(target) => target.write(simd, run),
                }
            }
        }
    }

    /// Adds up the partial sums, once all tasks are done.
    pub(super) fn finish<S: Simd>(self, simd: S) {
        if let Some(sums) = self.sums {
            sums.finish(simd);
        }
    }
}

/// Neighbouring pixels of one row.
struct Run<'a> {
    first: usize,
    pixels: usize,
    stride: usize,
    channels: Range<usize>,
    results: &'a [f32],
    pitch: usize,
    sums: Option<[&'a mut [f32]; 2]>,
}

impl<'a, T: Float> Target<'a, T> {
    fn forward(output: SpanMut<'a>, epilogue: Epilogue<'a>) -> Result<Self> {
        let step = match epilogue {
            Epilogue {
                scale: None,
                bias: None,
                residual: None,
                activation: Activation::Identity,
            } => Step::Store,
            Epilogue { scale, bias, residual, .. } => Step::Finish {
                scale: scale.map(Span::host).transpose()?,
                bias: bias.map(Span::host).transpose()?,
                residual: residual.map(Span::host).transpose()?,
            },
        };
        Ok(Self { values: Shared::new(output.host()?), step, bounds: epilogue.activation.bounds() })
    }

    fn backward(gradient: InputGradient<'a>) -> Result<(Self, Option<SpanMut<'a>>)> {
        let (values, accumulate) = (Shared::new(gradient.values.host()?), gradient.accumulate);
        let Some(gate) = gradient.gate else {
            let step = if accumulate { Step::Add } else { Step::Store };
            return Ok((Self { values, step, bounds: Activation::Identity.bounds() }, None));
        };
        let output = gate.output.map(Span::host).transpose()?;
        let (input, affine) = (gate.input.host()?, gate.affine.host()?);
        let step = Step::Gate { accumulate, input, output, affine };
        Ok((Self { values, step, bounds: gate.activation.bounds() }, Some(gate.sums)))
    }

    /// # Safety
    /// No other task may write the run's elements.
    unsafe fn write<S: Simd>(&self, simd: S, run: Run) {
        let Run { first, pixels, stride, channels, results, pitch, sums } = run;
        vectorised!(simd, {
            let len = channels.len();
            let (low, high) = (simd.splat(self.bounds.0), simd.splat(self.bounds.1));
            let mut sums = sums.map(|[first, second]| [&mut first[..len], &mut second[..len]]);
            // Binds each pixel's offset, target and results in turn.
            macro_rules! for_pixels {
                (|$at:pat, $to:ident, $from:ident| $body:block) => {
                    for pixel in 0..pixels {
                        let at = first + pixel * stride + channels.start;
                        // SAFETY: the caller has these elements to itself.
                        let $to = &mut unsafe { self.values.part(at..at + len) }[..len];
                        let ($at, $from) = (at, &results[pixel * pitch..][..len]);
                        $body
                    }
                };
            }
            match self.step {
                Step::Store => for_pixels!(|_, to, from| {
                    for_vectors!(S, len, |c| {
                        let value = simd.load(&from[c..]);
                        T::store(simd, &mut to[c..], value);
                        add_to_sums(simd, &mut sums, c, value, value);
                    });
                }),
                Step::Add => for_pixels!(|_, to, from| {
                    for_vectors!(S, len, |c| {
                        let value = simd.add(simd.load(&from[c..]), T::load(simd, &to[c..]));
                        T::store(simd, &mut to[c..], value);
                    });
                }),
                Step::Finish { scale, bias, residual } => {
                    let [scale, bias] =
                        [scale, bias].map(|all| all.map(|all| &all[channels.start..][..len]));
                    for_pixels!(|at, to, from| {
                        let residual = residual.map(|all| &all[at..][..len]);
                        for_vectors!(S, len, |c| {
                            let mut value = simd.load(&from[c..]);
                            if let Some(scale) = scale {
                                value = simd.mul(value, simd.load(&scale[c..]));
                            }
                            if let Some(bias) = bias {
                                value = simd.add(value, simd.load(&bias[c..]));
                            }
                            if let Some(residual) = residual {
                                value = simd.add(value, T::load(simd, &residual[c..]));
                            }
                            value = simd.clamp(value, low, high);
                            T::store(simd, &mut to[c..], value);
                            add_to_sums(simd, &mut sums, c, value, value);
                        });
                    });
                }
                Step::Gate { accumulate, input, output, affine } => {
                    let [scale, shift, mean] = rows(affine, stride, &channels);
                    for_pixels!(|at, to, from| {
                        let (input, output) =
                            (&input[at..][..len], output.map(|all| &all[at..][..len]));
                        for_vectors!(S, len, |c| {
                            let (mut grad, x) = (simd.load(&from[c..]), T::load(simd, &input[c..]));
                            if accumulate {
                                grad = simd.add(grad, T::load(simd, &to[c..]));
                            }
                            let value = match output {
                                Some(output) => T::load(simd, &output[c..]),
                                None => simd.fma(simd.load(&scale[c..]), x, simd.load(&shift[c..])),
                            };
                            grad = simd.gate(value, low, high, grad);
                            T::store(simd, &mut to[c..], grad);
                            add_to_sums(
                                simd,
                                &mut sums,
                                c,
                                grad,
                                simd.sub(x, simd.load(&mean[c..])),
                            );
                        });
                    });
                }
            }
        });
    }
}

#[inline(always)]
pub(super) fn add_to_sums<S: Simd>(
    simd: S,
    sums: &mut Option<[&mut [f32]; 2]>,
    c: usize,
    value: S::V,
    factor: S::V,
) {
    if let Some([plain, weighted]) = sums {
        let (plain, weighted) = (&mut plain[c..], &mut weighted[c..]);
        simd.store(plain, simd.add(simd.load(plain), value));
        simd.store(weighted, simd.fma(value, factor, simd.load(weighted)));
    }
}
