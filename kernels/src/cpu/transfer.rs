//! The loop that moves a rectangle of pixels between feature maps and scratch memory.
//!
//! It takes two vectors of channels at a time through all pixels, so that per-channel factors
//! and sums stay in registers. The strided order is cheap because
//! [`Prefetch`](super::prefetch::Prefetch) has brought the lines into cache.

use std::ops::Range;

use super::patch::Patch;
use super::prefetch::Lines;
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
    channel: usize,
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

    /// Visits every spot, with the state that `begin` makes for its first channel and `end` takes
    /// back. It fetches `PACE` lines ahead for each pixel that it visits.
    #[inline(always)]
    pub(super) fn each<S: Simd, State, const PACE: usize>(
        self,
        simd: S,
        begin: impl Fn(usize) -> State,
        visit: impl Fn(Spot, &mut State),
        mut end: impl FnMut(usize, State),
    ) {
        prefetching!(simd, move |lines| {
            let mut done = 0;
            while self.channels - done >= 2 * S::LANES {
                let mut states = [begin(done), begin(done + S::LANES)];
                self.pixels::<_, 2, PACE>((done, S::LANES), lines, &mut states, &visit);
                for state in states {
                    end(done, state);
                    done += S::LANES;
                }
            }
            let rest = self.channels - done;
            for_vectors!(S, rest, |c| {
                let (mut states, lanes) = ([begin(done + c)], S::LANES.min(rest - c));
                self.pixels::<_, 1, PACE>((done + c, lanes), lines, &mut states, &visit);
                let [state] = states;
                end(done + c, state);
            });
        });
    }

    /// Visits `N` vectors of `lanes` channels in every pixel, from channel `first` on.
    #[inline(always)]
    fn pixels<State, const N: usize, const PACE: usize>(
        self,
        (first, lanes): (usize, usize),
        lines: &mut Lines,
        states: &mut [State; N],
        visit: &impl Fn(Spot, &mut State),
    ) {
        let Self { maps, scratch, .. } = self;
        for y in 0..self.rows {
            let (row, scratch_row) = (maps.first + y * maps.row, scratch.first + y * scratch.row);
            for x in 0..self.columns {
                lines.step(PACE);
                for (n, state) in states.iter_mut().enumerate() {
                    let channel = first + n * lanes;
                    let spot = Spot {
                        maps: row + x * maps.pixel + channel,
                        scratch: scratch_row + x * scratch.pixel + channel,
                        channel,
                        lanes,
                    };
                    visit(spot, state);
                }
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

    /// Writes the vector, or as much of it as fits into the pixel's `width`.
    ///
    /// # Safety
    /// `scratch` must come from this spot's [`Transfer::scratch_mut`], with this `width`.
    #[inline(always)]
    pub(super) unsafe fn put<S: Simd>(
        self,
        simd: S,
        (scratch, width): (Side<f32>, usize),
        value: S::V,
    ) {
        let room = width - self.channel;
        let len = if self.lanes == S::LANES { S::LANES } else { room.min(S::LANES) };
        // SAFETY: the transfer has checked that the side reaches this far.
        simd.store(
            unsafe { std::slice::from_raw_parts_mut(scratch.start.add(self.scratch), len) },
            value,
        );
    }
}
