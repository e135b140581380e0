//! Reads a patch of an operand into a task's scratch memory as `f32`, applying any pending norm.
//! Every kernel reads through here, so none of them knows about storage types or padding.

use std::ops::Range;

use half::bf16;

use super::patch::Patch;
use super::prefetch::Prefetch;
use super::simd::{Float, Simd};
use super::transfer::{Strides, Transfer};
use crate::ops::{Dims, Operand};
use crate::{DType, Result};

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub dims: Dims,
    terms: Typed<'a>,
    padding: f32,
}

#[derive(Clone, Copy)]
enum Typed<'a> {
    F32(Terms<'a, f32>),
    Bf16(Terms<'a, bf16>),
}

/// An [`Operand`] as slices.
#[derive(Clone, Copy)]
enum Terms<'a, T> {
    Plain(&'a [T]),
    Normalised { input: &'a [T], affine: &'a [f32], bounds: (f32, f32) },
    NormGradient { grad: &'a [T], input: &'a [T], slopes: &'a [f32] },
}

impl<'a> Source<'a> {
    pub(super) fn new(operand: impl Into<Operand<'a>>, dims: Dims) -> Result<Self> {
        let operand = operand.into();
        let terms = match operand.dtype() {
            DType::Bf16 => Typed::Bf16(Terms::new(operand)?),
            _ => Typed::F32(Terms::new(operand)?),
        };
        Ok(Self { dims, terms, padding: 0.0 })
    }

    /// Reads `padding` instead of zero outside the image.
    pub(super) fn padded_with(self, padding: f32) -> Self {
        Self { padding, ..self }
    }

    /// Requests what [`Self::read`] will need.
    pub(super) fn request(&self, prefetch: &mut Prefetch, patch: Patch, channels: &Range<usize>) {
        match self.terms {
            Typed::F32(terms) => terms
                .maps()
                .for_each(|maps| prefetch.request_patch(maps, self.dims, patch, channels)),
            Typed::Bf16(terms) => terms
                .maps()
                .for_each(|maps| prefetch.request_patch(maps, self.dims, patch, channels)),
        }
    }

    /// Writes the patch's pixels one after the other, `pitch` floats apart. Lanes that fill up a
    /// pixel's last vector are zero.
    pub(super) fn read<S: Simd>(
        &self,
        simd: S,
        patch: Patch,
        channels: Range<usize>,
        to: &mut [f32],
        pitch: usize,
    ) {
        let (inside, row) = (patch.within(self.dims), patch.w * pitch);
        let to = &mut to[..patch.h * row];
        if inside.pixels() == 0 {
            return to.fill(self.padding);
        }
        let first = (inside.y - patch.y) as usize * row + (inside.x - patch.x) as usize * pitch;
        if inside.pixels() < patch.pixels() {
            let mut gap = 0;
            for start in (first..).step_by(row).take(inside.h) {
                to[gap..start].fill(self.padding);
                gap = start + inside.w * pitch;
            }
            to[gap..].fill(self.padding);
        }
        let transfer =
            Transfer::new(self.dims, inside, &channels, Strides { first, row, pixel: pitch });
        match self.terms {
            Typed::F32(terms) => terms.read(simd, transfer, channels, to),
            Typed::Bf16(terms) => terms.read(simd, transfer, channels, to),
        }
    }
}

impl<'a, T: Float> Terms<'a, T> {
    fn new(operand: Operand<'a>) -> Result<Self> {
        Ok(match operand {
            Operand::Plain(values) => Self::Plain(values.host()?),
            Operand::Normalised { input, affine, activation } => Self::Normalised {
                input: input.host()?,
                affine: affine.host()?,
                bounds: activation.bounds(),
            },
            Operand::NormGradient { grad, input, slopes } => Self::NormGradient {
                grad: grad.host()?,
                input: input.host()?,
                slopes: slopes.host()?,
            },
        })
    }

    fn maps(self) -> impl Iterator<Item = *const T> {
        let (input, grad) = match self {
            Self::Plain(input) | Self::Normalised { input, .. } => (input, None),
            Self::NormGradient { grad, input, .. } => (input, Some(grad)),
        };
        grad.into_iter().chain([input]).map(<[T]>::as_ptr)
    }

    fn read<S: Simd>(
        self,
        simd: S,
        mut transfer: Transfer,
        channels: Range<usize>,
        to: &mut [f32],
    ) {
        let (stride, pitch) = (transfer.maps.pixel, transfer.scratch.pixel);
        let mut width = pitch.min(channels.len().next_multiple_of(S::LANES));
        if matches!(self, Self::Plain(_))
            && [stride, pitch] == [channels.len(); 2]
            && pitch < S::LANES
        {
            // Dense rows are one long pixel, which matters for an image's three channels.
            width *= transfer.columns;
            (transfer.columns, transfer.channels) = (1, width);
        }
        let to = (transfer.scratch_mut(to, width), width);
        match self {
            Self::Plain(values) => {
                let values = transfer.maps(values);
                transfer.each::<S, _, 1>(
                    simd,
                    |_| (),
                    #[inline(always)]
                    // SAFETY: both sides come from this transfer.
                    move |spot, ()| unsafe { spot.put(simd, to, spot.load(simd, values)) },
                    |_, ()| (),
                );
            }
            Self::Normalised { input, affine, bounds: (low, high) } => {
                let input = transfer.maps(input);
                transfer.each::<S, _, 1>(
                    simd,
                    #[inline(always)]
                    move |c| factors(simd, (affine, stride), &channels, c),
                    #[inline(always)]
                    // SAFETY: both sides come from this transfer.
                    move |spot, &mut [scale, shift]| unsafe {
                        let value = simd.fma(scale, spot.load(simd, input), shift);
                        spot.put(simd, to, simd.clamp(value, simd.splat(low), simd.splat(high)));
                    },
                    |_, _| (),
                );
            }
            Self::NormGradient { grad, input, slopes } => {
                let (grad, input) = (transfer.maps(grad), transfer.maps(input));
                transfer.each::<S, _, 2>(
                    simd,
                    #[inline(always)]
                    move |c| factors(simd, (slopes, stride), &channels, c),
                    #[inline(always)]
                    // SAFETY: all sides come from this transfer.
                    move |spot, &mut [by_grad, by_input, constant]| unsafe {
                        let rest = simd.fma(by_input, spot.load(simd, input), constant);
                        spot.put(simd, to, simd.fma(by_grad, spot.load(simd, grad), rest));
                    },
                    |_, _| (),
                );
            }
        }
    }
}

/// The vector at `c` within `channels`, of each of the first `N` rows of a per-channel table.
#[inline(always)]
fn factors<S: Simd, const N: usize>(
    simd: S,
    (table, stride): (&[f32], usize),
    channels: &Range<usize>,
    c: usize,
) -> [S::V; N] {
    let mut rows = [simd.splat(0.0); N];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = simd.load(&table[index * stride..][channels.start + c..channels.end]);
    }
    rows
}
