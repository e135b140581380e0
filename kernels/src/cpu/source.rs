//! Reads a patch of an operand into a task's scratch memory as `f32`, applying any pending norm.
//! Every kernel reads through here, so none of them knows about storage types or padding.

use std::ops::Range;

use half::bf16;

use super::patch::Patch;
use super::simd::{Float, Simd};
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
        let left = patch.x.clamp(0, self.dims.w as isize);
        let right = (patch.x + patch.w as isize).clamp(0, self.dims.w as isize);
        let rows = to[..patch.pixels() * pitch].chunks_exact_mut(patch.w * pitch);
        for (y, row) in (patch.y..).zip(rows) {
            if y < 0 || y >= self.dims.h as isize || left == right {
                row.fill(self.padding);
                continue;
            }
            let (before, row) = row.split_at_mut((left - patch.x) as usize * pitch);
            let (inside, after) = row.split_at_mut((right - left) as usize * pitch);
            before.fill(self.padding);
            after.fill(self.padding);
            let first = self.dims.pixel(patch.image, y as usize, left as usize) * self.dims.c;
            let run = Run { first, stride: self.dims.c, channels: channels.clone(), pitch };
            match self.terms {
                Typed::F32(terms) => terms.read(simd, run, inside),
                Typed::Bf16(terms) => terms.read(simd, run, inside),
            }
        }
    }
}

/// Neighbouring pixels of one row.
struct Run {
    first: usize,
    stride: usize,
    channels: Range<usize>,
    pitch: usize,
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

    fn read<S: Simd>(self, simd: S, run: Run, to: &mut [f32]) {
        let Run { first, stride, channels, pitch } = run;
        vectorised!(simd, {
            let (start, len) = (channels.start, channels.len());
            let pixels = (first + start..).step_by(stride);
            match self {
                Self::Plain(values) => {
                    // Dense rows are one long pixel, which matters for an image's three channels.
                    let dense = len == stride && pitch == stride;
                    let (len, pitch) = if dense { (to.len(), to.len()) } else { (len, pitch) };
                    for (at, to) in pixels.zip(to.chunks_exact_mut(pitch)) {
                        let values = &values[at..][..len];
                        for_vectors!(S, len, |c| {
                            simd.store(&mut to[c..], T::load(simd, &values[c..]));
                        });
                    }
                }
                Self::Normalised { input, affine, bounds } => {
                    let (low, high) = (simd.splat(bounds.0), simd.splat(bounds.1));
                    let [scale, shift] = rows(affine, stride, &channels);
                    for (at, to) in pixels.zip(to.chunks_exact_mut(pitch)) {
                        let input = &input[at..][..len];
                        for_vectors!(S, len, |c| {
                            let (scale, shift) = (simd.load(&scale[c..]), simd.load(&shift[c..]));
                            let value = simd.fma(scale, T::load(simd, &input[c..]), shift);
                            simd.store(&mut to[c..], simd.clamp(value, low, high));
                        });
                    }
                }
                Self::NormGradient { grad, input, slopes } => {
                    let [by_grad, by_input, constant] = rows(slopes, stride, &channels);
                    for (at, to) in pixels.zip(to.chunks_exact_mut(pitch)) {
                        let (grad, input) = (&grad[at..][..len], &input[at..][..len]);
                        for_vectors!(S, len, |c| {
                            let (x, g) = (T::load(simd, &input[c..]), T::load(simd, &grad[c..]));
                            let rest =
                                simd.fma(simd.load(&by_input[c..]), x, simd.load(&constant[c..]));
                            simd.store(&mut to[c..], simd.fma(simd.load(&by_grad[c..]), g, rest));
                        });
                    }
                }
            }
        });
    }
}

/// The given channels of the first `N` rows of a per-channel table.
#[inline(always)]
pub(super) fn rows<'a, const N: usize>(
    table: &'a [f32],
    stride: usize,
    channels: &Range<usize>,
) -> [&'a [f32]; N] {
    let mut rows = [table; N];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = &table[index * stride + channels.start..][..channels.len()];
    }
    rows
}
