//! `f32` or `bf16` memory, read into and written from `f32` scratch memory.

use half::bf16;

use crate::cpu::simd::{Float, Simd};
use crate::cpu::workers::Shared;
use crate::{DType, Result, Span, SpanMut};

/// Part of a matrix in memory: `rows` runs of `columns` elements, `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub start: usize,
    pub rows: usize,
    pub columns: usize,
    pub pitch: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Floats<'a> {
    F32(&'a [f32]),
    Bf16(&'a [bf16]),
}

impl<'a> Floats<'a> {
    pub(super) fn new(span: Span<'a>) -> Result<Self> {
        Ok(if span.dtype() == DType::Bf16 {
            Self::Bf16(span.host()?)
        } else {
            Self::F32(span.host()?)
        })
    }

    #[inline(always)]
    pub(super) fn at(self, index: usize) -> f32 {
        match self {
            Self::F32(values) => values[index],
            Self::Bf16(values) => f32::from_bits(u32::from(values[index].to_bits()) << 16),
        }
    }

    /// Fills `to` with the elements from `start` on.
    #[inline(always)]
    pub(super) fn read<S: Simd>(self, simd: S, start: usize, to: &mut [f32]) {
        match self {
            Self::F32(values) => copy(simd, &values[start..][..to.len()], to),
            Self::Bf16(values) => copy(simd, &values[start..][..to.len()], to),
        }
    }

    /// The elements from `start` on, as many as `room` holds: in place, or else converted there.
    #[inline(always)]
    pub(super) fn view<'b, S: Simd>(self, simd: S, start: usize, room: &'b mut [f32]) -> &'b [f32]
    where
        'a: 'b,
    {
        if let Self::F32(values) = self {
            return &values[start..][..room.len()];
        }
        self.read(simd, start, room);
        room
    }

    /// Copies a block to rows that are `pitch` apart.
    pub(super) fn read_block<S: Simd>(self, simd: S, block: Block, to: &mut [f32], pitch: usize) {
        vectorised!(simd, {
            for row in 0..block.rows {
                self.read(
                    simd,
                    block.start + row * block.pitch,
                    &mut to[row * pitch..][..block.columns],
                );
            }
        });
    }
}

/// A result that several tasks write.
#[derive(Clone, Copy)]
pub(super) enum FloatsMut<'a> {
    F32(Shared<'a, f32>),
    Bf16(Shared<'a, bf16>),
}

impl<'a> FloatsMut<'a> {
    pub(super) fn new(span: SpanMut<'a>) -> Result<Self> {
        Ok(if span.dtype() == DType::Bf16 {
            Self::Bf16(Shared::new(span.host()?))
        } else {
            Self::F32(Shared::new(span.host()?))
        })
    }

    /// # Safety
    /// No other task may write the elements that `from` covers at `start`.
    #[inline(always)]
    pub(super) unsafe fn write<S: Simd>(self, simd: S, start: usize, from: &[f32]) {
        let range = start..start + from.len();
        // SAFETY: the caller has the range to itself.
        unsafe {
            match self {
                Self::F32(values) => copy(simd, from, values.part(range)),
                Self::Bf16(values) => copy(simd, from, values.part(range)),
            }
        }
    }

    /// The `len` elements from `start` on, if they are `f32`.
    ///
    /// # Safety
    /// Nothing else may use them meanwhile.
    #[inline(always)]
    pub(super) unsafe fn lend(self, start: usize, len: usize) -> Option<&'a mut [f32]> {
        match self {
            // SAFETY: the caller has the range to itself.
            Self::F32(values) => Some(unsafe { values.part(start..start + len) }),
            Self::Bf16(_) => None,
        }
    }

    /// Fills a block from rows that are `pitch` apart.
    ///
    /// # Safety
    /// No other task may write the block.
    pub(super) unsafe fn write_block<S: Simd>(
        self,
        simd: S,
        block: Block,
        from: &[f32],
        pitch: usize,
    ) {
        vectorised!(simd, {
            for row in 0..block.rows {
                let values = &from[row * pitch..][..block.columns];
                // SAFETY: the row is part of the caller's block.
                unsafe { self.write(simd, block.start + row * block.pitch, values) };
            }
        });
    }
}

#[inline(always)]
fn copy<S: Simd, From: Float, To: Float>(simd: S, from: &[From], to: &mut [To]) {
    let to = &mut to[..from.len()];
    for_vectors!(S, from.len(), |i| {
        To::store(simd, &mut to[i..], From::load(simd, &from[i..]))
    });
}
