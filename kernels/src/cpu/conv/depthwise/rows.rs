//! What both passes of a sliding 3x3 window share: its tasks, taps, and view of a row.
//!
//! A task takes one row after another. It runs along the row once per vector of channels, and
//! meanwhile fetches the next rows in the order of their addresses, which memory serves fastest.

use std::marker::PhantomData;
use std::ops::Range;

use crate::cpu::matrix::Matrix;
use crate::cpu::patch::{Blocks, share};
use crate::cpu::prefetch::fetch;
use crate::cpu::simd::{Float, Simd};
use crate::cpu::workers::{Shared, Workers};
use crate::ops::{ConvShape, Dims, Window};

/// The fewest pixels that make a group's own sums worth writing and adding.
const GROUP_PIXELS: usize = 98;
/// The most elements in a row of a block, so that the dozen rows in use stay in cache.
const ROW: usize = 24 << 10;
/// The kernel row that stands for padding: its taps are zero, and its gradient is dropped.
pub(super) const PADDING: usize = 3;
/// Taps in a record, with those of [`PADDING`].
pub(super) const TAPS: usize = 12;

pub(super) fn can_slide<S: Simd>(shape: &ConvShape) -> bool {
    shape.depthwise
        && [1, 2].map(|stride| Window::new(3, stride, 1)).contains(&shape.window)
        && shape.input.c.is_multiple_of(S::LANES)
}

/// The batch's target rows in groups, each with its own sums, and their channels in blocks.
pub(super) struct Tasks {
    rows: usize,
    pub groups: usize,
    pub blocks: Blocks,
}

impl Tasks {
    pub(super) fn new<S: Simd>(workers: &Workers, shape: &ConvShape, target: Dims) -> Self {
        let rows = target.n * target.h;
        let groups = (target.pixels() / GROUP_PIXELS).min(rows).clamp(1, 128);
        let parts = (shape.input.w * target.c).div_ceil(ROW).max(workers.parts_wanted(groups));
        Self { rows, groups, blocks: Blocks::split(target.c, parts, S::LANES) }
    }

    pub(super) fn len(&self) -> usize {
        self.groups * self.blocks.len()
    }

    /// A task's group, rows and channels.
    pub(super) fn get(&self, task: usize) -> (usize, Range<usize>, Range<usize>) {
        let group = task % self.groups;
        (group, share(self.rows, self.groups, group), self.blocks.block(task / self.groups))
    }
}

/// A factor for each channel, or one for all.
pub(super) type Factor<'a> = (Option<&'a [f32]>, f32);

/// The first `N` rows of an affine or of slopes. Without one they are 1, 0, 0, which change nothing.
pub(super) fn factors<const N: usize>(table: Option<&[f32]>, channels: usize) -> [Factor<'_>; N] {
    std::array::from_fn(|row| (table.map(|table| &table[row * channels..]), f32::from(row == 0)))
}

/// Writes a record for each vector of `channels`: [`TAPS`] vectors, and then one for each factor.
pub(super) fn write_records<S: Simd>(
    simd: S,
    (weights, factors): (&[f32], &[Factor]),
    channels: &Range<usize>,
    to: &mut [f32],
) {
    let records = to.chunks_exact_mut((TAPS + factors.len()) * S::LANES);
    for (c, record) in channels.clone().step_by(S::LANES).zip(records) {
        let taps = Matrix { values: &weights[c * 9..], rows: S::LANES, columns: 9, pitch: 9 };
        taps.transpose(simd, record, S::LANES, S::LANES);
        vectorised!(simd, {
            (9..TAPS).for_each(|tap| simd.put(record, tap * S::LANES, simd.splat(0.0)));
            for (index, &(each, all)) in factors.iter().enumerate() {
                let factor = match each {
                    Some(each) => simd.get(each, c),
                    None => simd.splat(all),
                };
                simd.put(record, (TAPS + index) * S::LANES, factor);
            }
        });
    }
}

/// `N` vectors of a record, from the `first` on.
#[inline(always)]
pub(super) fn vectors<S: Simd, const N: usize>(simd: S, record: &[f32], first: usize) -> [S::V; N] {
    let (mut vectors, part) = ([simd.splat(0.0); N], &record[first * S::LANES..][..N * S::LANES]);
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = simd.get(part, index * S::LANES);
    }
    vectors
}

/// A row of pixels. Its number counts through the whole batch.
#[derive(Clone, Copy)]
pub(super) struct Row<'a, T> {
    start: *mut T,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T: Float> Row<'a, T> {
    pub(super) fn new(maps: &'a [T], dims: Dims, row: usize) -> Self {
        let start = maps[row * dims.w * dims.c..][..dims.w * dims.c].as_ptr().cast_mut();
        Self { start, borrow: PhantomData }
    }

    pub(super) fn shared(maps: Shared<'a, T>, dims: Dims, row: usize) -> Self {
        let start = maps.narrow(row * dims.w * dims.c..(row + 1) * dims.w * dims.c).as_ptr();
        Self { start, borrow: PhantomData }
    }

    /// # Safety
    /// The vector at `at` must lie within the row.
    #[inline(always)]
    pub(super) unsafe fn load<S: Simd>(self, simd: S, at: usize) -> S::V {
        // SAFETY: the whole row was checked.
        T::load(simd, unsafe { std::slice::from_raw_parts(self.start.add(at), S::LANES) })
    }

    /// # Safety
    /// The vector must lie within a row from [`Self::shared`], and no other task may touch it.
    #[inline(always)]
    pub(super) unsafe fn store<S: Simd>(self, simd: S, at: usize, value: S::V) {
        // SAFETY: as for `load`, and the caller has the vector to itself.
        let to = unsafe { std::slice::from_raw_parts_mut(self.start.add(at), S::LANES) };
        T::store(simd, to, value);
    }

    /// The row that lies `rows` further on, perhaps beyond the maps.
    pub(super) fn later(self, dims: Dims, rows: usize) -> *const T {
        self.start.wrapping_add(rows * dims.w * dims.c)
    }
}

/// Fetches one vector's share of `N` later rows, a vector of each per step.
pub(super) struct Upcoming<T, const N: usize> {
    rows: [*const T; N],
    at: usize,
    step: usize,
}

impl<T, const N: usize> Upcoming<T, N> {
    /// A block with only some channels has no run of addresses, and fetches in the order of use.
    #[inline(always)]
    pub(super) fn new<S: Simd>(
        rows: [*const T; N],
        dims: Dims,
        block: &Range<usize>,
        c: usize,
    ) -> Self {
        let (at, step) = if block.len() == dims.c { (c * dims.w, S::LANES) } else { (c, dims.c) };
        Self { rows, at, step }
    }

    #[inline(always)]
    pub(super) fn step(&mut self) {
        for row in self.rows {
            fetch(row.wrapping_add(self.at));
        }
        self.at += self.step;
    }
}
