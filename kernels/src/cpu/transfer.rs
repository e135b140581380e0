//! The loop that moves a rectangle of pixels between feature maps and scratch memory.
//!
//! It takes one vector of channels at a time through all pixels, so that per-channel factors and
//! sums stay in registers. The strided order is cheap because [`Ahead`](super::ahead::Ahead) has
//! brought the lines into cache.

use std::ops::Range;

use super::ahead::Lines;
use super::patch::Patch;
use super::simd::{Float, Simd};
use super::workers::Shared;
use crate::ops::Dims;

/// The offset of a rectangle's first pixel, and the steps to the next row and the next pixel.
#[derive(Clone, Copy)]
pub(super) struct Strides {
    pub first: usize,
    pub row: usize,
    pub pixel: usize,
}

/// A rectangle that is not empty, and where it lies on each side.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub rows: usize,
    pub columns: usize,
    pub channels: usize,
    pub maps: Strides,
    pub scratch: Strides,
}

/// One vector of one pixel: its offsets on each side, and the lanes that are real channels.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    maps: usize,
    scratch: usize,
    lanes: usize,
}

/// Memory that reaches to the last spot of the transfer that made it, with which alone it is used.
#[derive(Clone, Copy)]
pub(super) struct Side<'a, T> {
    start: *mut T,
    borrow: std::marker::PhantomData<&'a [T]>,
}

impl Transfer {
    /// `patch` lies within its image.
    pub(super) fn new(dims: Dims, patch: Patch, channels: &Range<usize>, scratch: Strides) -> Self {
        let first =
            dims.pixel(patch.image, patch.y as usize, patch.x as usize) * dims.c + channels.start;
        let maps = Strides { first, row: dims.w * dims.c, pixel: dims.c };
        Self { rows: patch.h, columns: patch.w, channels: channels.len(), maps, scratch }
    }

    fn side<'a, T>(
        &self,
        start: *mut T,
        len: usize,
        strides: Strides,
        width: usize,
    ) -> Side<'a, T> {
        let last = (self.rows - 1) * strides.row + (self.columns - 1) * strides.pixel;
        assert!(strides.first + last + width <= len);
        Side { start, borrow: std::marker::PhantomData }
    }

    pub(super) fn maps<'a, T>(&self, values: &'a [T]) -> Side<'a, T> {
        self.side(values.as_ptr().cast_mut(), values.len(), self.maps, self.channels)
    }

    pub(super) fn maps_mut<'a, T>(&self, values: Shared<'a, T>) -> Side<'a, T> {
        self.side(values.as_ptr(), values.len(), self.maps, self.channels)
    }

    pub(super) fn scratch<'a>(&self, values: &'a [f32]) -> Side<'a, f32> {
        self.side(values.as_ptr().cast_mut(), values.len(), self.scratch, self.channels)
    }

    /// Each pixel has room for `width` floats.
    pub(super) fn scratch_mut<'a>(&self, values: &'a mut [f32], width: usize) -> Side<'a, f32> {
        self.side(values.as_mut_ptr(), values.len(), self.scratch, width)
    }

    /// Visits the vector from channel `c` on in every pixel, and fetches `pace` lines at each.
    #[inline(always)]
    pub(super) fn each<S: Simd>(
        self,
        c: usize,
        (lines, pace): (&mut Lines, usize),
        mut visit: impl FnMut(Spot),
    ) {
        let Self { maps, scratch, .. } = self;
        let lanes = S::LANES.min(self.channels - c);
        for y in 0..self.rows {
            let (row, scratch_row) =
                (maps.first + y * maps.row + c, scratch.first + y * scratch.row + c);
            for x in 0..self.columns {
                (0..pace).for_each(|_| lines.step());
                visit(Spot {
                    maps: row + x * maps.pixel,
                    scratch: scratch_row + x * scratch.pixel,
                    lanes,
                });
            }
        }
    }
}

impl Spot {
    /// # Safety
    /// `maps` must come from this spot's transfer.
    #[inline(always)]
    pub(super) unsafe fn load<S: Simd, T: Float>(self, simd: S, maps: Side<T>) -> S::V {
        // SAFETY: the transfer has checked that the side reaches this far.
        T::load(simd, unsafe { std::slice::from_raw_parts(maps.start.add(self.maps), self.lanes) })
    }

    /// # Safety
    /// `maps` must come from this spot's [`Transfer::maps_mut`], and no other task may touch the spot.
    #[inline(always)]
    pub(super) unsafe fn store<S: Simd, T: Float>(self, simd: S, maps: Side<T>, value: S::V) {
        // SAFETY: the transfer has checked that the side reaches this far.
        T::store(
            simd,
            unsafe { std::slice::from_raw_parts_mut(maps.start.add(self.maps), self.lanes) },
            value,
        );
    }

    /// # Safety
    /// `scratch` must come from this spot's transfer.
    #[inline(always)]
    pub(super) unsafe fn take<S: Simd>(self, simd: S, scratch: Side<f32>) -> S::V {
        // SAFETY: the transfer has checked that the side reaches this far.
        simd.load(unsafe {
            std::slice::from_raw_parts(scratch.start.add(self.scratch), self.lanes)
        })
    }

    /// Writes the vector, or the `room` floats that the pixel has left.
    ///
    /// # Safety
    /// `scratch` must come from this spot's [`Transfer::scratch_mut`], whose width leaves `room`.
    #[inline(always)]
    pub(super) unsafe fn put<S: Simd>(
        self,
        simd: S,
        (scratch, room): (Side<f32>, usize),
        value: S::V,
    ) {
        let len = if self.lanes == S::LANES { S::LANES } else { room.min(S::LANES) };
        // SAFETY: the transfer has checked that the side reaches this far.
        simd.store(
            unsafe { std::slice::from_raw_parts_mut(scratch.start.add(self.scratch), len) },
            value,
        );
    }
}
