//! Writes a patch of results from a task's scratch memory to the output, and does on the way what
//! follows the operation: bias, residual and activation, or accumulation and an activation's gradient.

use std::ops::Range;

use half::bf16;

use super::patch::Patch;
use super::prefetch::Prefetch;
use super::simd::{Float, Simd};
use super::sums::{ChannelSums, add_to_sums};
use super::transfer::{Side, Spot, Strides, Transfer};
use super::workers::{Shared, Workers};
use crate::ops::{Activation, ActivationBackward, Dims, InputGradient};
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
    Finish {
        scale: Option<&'a [f32]>,
        bias: Option<&'a [f32]>,
        residual: Option<&'a [T]>,
    },
    Add,
    ActivationBackward {
        accumulate: bool,
        input: &'a [T],
        output: Option<&'a [T]>,
        affine: &'a [f32],
    },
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

    /// Requests what [`Self::write`] will need.
    pub(super) fn request(&self, prefetch: &mut Prefetch, patch: Patch, channels: &Range<usize>) {
        match &self.target {
            Typed::F32(target) => target
                .maps()
                .for_each(|maps| prefetch.request_patch(maps, self.dims, patch, channels)),
            Typed::Bf16(target) => target
                .maps()
                .for_each(|maps| prefetch.request_patch(maps, self.dims, patch, channels)),
        }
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
        let sums = self.sums.as_ref().map(|sums| unsafe { sums.slot(slot, &channels) });
        let scratch = Strides { first: 0, row: results.row, pixel: results.pixel };
        let transfer = Transfer::new(self.dims, patch, &channels, scratch);
        let part = Part { transfer, results: transfer.scratch(results.values), channels, sums };
        // SAFETY: the caller has these elements to itself.
        unsafe {
            match &self.target {
                Typed::F32(target) => target.write(simd, part),
                Typed::Bf16(target) => target.write(simd, part),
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

/// What one call writes.
struct Part<'a> {
    transfer: Transfer,
    results: Side<'a, f32>,
    channels: Range<usize>,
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
        let Some(ActivationBackward { input, affine, activation, output, sums }) =
            gradient.activation_backward
        else {
            let step = if accumulate { Step::Add } else { Step::Store };
            return Ok((Self { values, step, bounds: Activation::Identity.bounds() }, None));
        };
        let (input, affine) = (input.host()?, affine.host()?);
        let output = output.map(Span::host).transpose()?;
        let step = Step::ActivationBackward { accumulate, input, output, affine };
        Ok((Self { values, step, bounds: activation.bounds() }, Some(sums)))
    }

    fn maps(&self) -> impl Iterator<Item = *const T> {
        let read = match self.step {
            Step::Store | Step::Add => [None, None],
            Step::Finish { residual, .. } => [residual, None],
            Step::ActivationBackward { input, output, .. } => [Some(input), output],
        };
        read.into_iter().flatten().map(<[T]>::as_ptr).chain([self.values.as_ptr().cast_const()])
    }

    /// # Safety
    /// No other task may touch the part's elements.
    unsafe fn write<S: Simd>(&self, simd: S, part: Part) {
        let (transfer, (low, high)) = (part.transfer, self.bounds);
        let to = transfer.maps_mut(self.values);
        // SAFETY: all sides come from this transfer, which the caller has to itself.
        unsafe {
            match self.step {
                Step::Store => part.write::<S, T, _, 1>(
                    simd,
                    to,
                    [],
                    #[inline(always)]
                    |_, result, []| [result; 2],
                ),
                Step::Add => part.write::<S, T, _, 1>(
                    simd,
                    to,
                    [],
                    #[inline(always)]
                    move |spot, result, []| [simd.add(result, spot.load(simd, to)); 2],
                ),
                Step::Finish { scale, bias, residual } => {
                    let residual = residual.map(|maps| transfer.maps(maps));
                    let rows = [
                        scale.map_or(Row::All(1.0), Row::Each),
                        bias.map_or(Row::All(0.0), Row::Each),
                    ];
                    part.write::<S, T, _, 2>(
                        simd,
                        to,
                        rows,
                        #[inline(always)]
                        move |spot, result, [scale, bias]| {
                            let mut value = simd.fma(result, scale, bias);
                            if let Some(residual) = residual {
                                value = simd.add(value, spot.load(simd, residual));
                            }
                            [simd.clamp(value, simd.splat(low), simd.splat(high)); 2]
                        },
                    );
                }
                Step::ActivationBackward { accumulate, input, output, affine } => {
                    let (input, output) =
                        (transfer.maps(input), output.map(|maps| transfer.maps(maps)));
                    let rows = [0, 1, 2].map(|row| Row::Each(&affine[row * transfer.maps.pixel..]));
                    part.write::<S, T, _, 2>(
                        simd,
                        to,
                        rows,
                        #[inline(always)]
                        move |spot, result, [scale, shift, mean]| {
                            let x = spot.load(simd, input);
                            let grad = if accumulate {
                                simd.add(result, spot.load(simd, to))
                            } else {
                                result
                            };
                            let value = match output {
                                Some(output) => spot.load(simd, output),
                                None => simd.fma(scale, x, shift),
                            };
                            [
                                simd.gate(value, simd.splat(low), simd.splat(high), grad),
                                simd.sub(x, mean),
                            ]
                        },
                    );
                }
            }
        }
    }
}

/// A factor for each channel, or one for all.
#[derive(Clone, Copy)]
enum Row<'a> {
    Each(&'a [f32]),
    All(f32),
}

impl Part<'_> {
    /// Stores the first vector that `step` makes of each result and its factors, and sums it and its
    /// product with the second. It fetches `PACE` lines ahead for each.
    ///
    /// # Safety
    /// `to` must come from this part's transfer, and no other task may touch the part's elements.
    unsafe fn write<S: Simd, T: Float, const N: usize, const PACE: usize>(
        self,
        simd: S,
        to: Side<T>,
        rows: [Row; N],
        step: impl Fn(Spot, S::V, [S::V; N]) -> [S::V; 2] + Copy,
    ) {
        let Self { transfer, results, channels, mut sums } = self;
        transfer.each::<S, _, PACE>(
            simd,
            #[inline(always)]
            move |c| {
                let mut factors = [simd.splat(0.0); N];
                for (factor, row) in factors.iter_mut().zip(rows) {
                    *factor = match row {
                        Row::Each(row) => simd.load(&row[channels.start + c..channels.end]),
                        Row::All(value) => simd.splat(value),
                    };
                }
                (factors, [simd.splat(0.0); 2])
            },
            #[inline(always)]
            move |spot, (factors, sum)| {
                // SAFETY: both sides come from this transfer, which the caller has to itself.
                let [value, factor] = step(spot, unsafe { spot.take(simd, results) }, *factors);
                // SAFETY: as above.
                unsafe { spot.store(simd, to, value) };
                *sum = [simd.add(sum[0], value), simd.fma(value, factor, sum[1])];
            },
            #[inline(always)]
            move |c, (_, sum)| add_to_sums(simd, &mut sums, c, sum),
        );
    }
}
