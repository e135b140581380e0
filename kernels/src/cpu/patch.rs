//! Cuts feature maps into the pieces that tasks work on.

use std::ops::Range;

use crate::ops::Dims;

/// A rectangle of one image. It may reach over the edges, where it stands for padding.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patch {
    pub image: usize,
    pub y: isize,
    pub x: isize,
    pub h: usize,
    pub w: usize,
}

impl Patch {
    /// The part that is not padding.
    pub(super) fn within(self, dims: Dims) -> Self {
        let clip = |start: isize, len: usize, end: usize| {
            let [first, last] = [start, start + len as isize].map(|i| i.clamp(0, end as isize));
            (first, (last - first) as usize)
        };
        let ((y, h), (x, w)) = (clip(self.y, self.h, dims.h), clip(self.x, self.w, dims.w));
        Self { y, x, h, w, ..self }
    }

    pub(super) fn pixels(&self) -> usize {
        self.h * self.w
    }
}

/// `dims` as a single row, for operations in which a pixel has no neighbours.
pub(super) fn flat(dims: Dims) -> Dims {
    Dims::new(1, 1, dims.pixels(), dims.c)
}

/// Covers a batch with disjoint patches of nearly equal size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    dims: Dims,
    unit: usize,
    down: usize,
    across: usize,
}

impl Tiling {
    /// Patches start at multiples of `unit`, and have at most `area` cells of `unit` x `unit`
    /// pixels, at most `width` of them in a row.
    pub(super) fn new(dims: Dims, unit: usize, area: usize, width: usize) -> Self {
        let (rows, columns) = (dims.h.div_ceil(unit), dims.w.div_ceil(unit));
        let across = columns.div_ceil(width.clamp(1, area.max(1)));
        let down = rows.div_ceil((area / columns.div_ceil(across)).max(1));
        Self { dims, unit, down, across }
    }

    pub(super) fn len(&self) -> usize {
        self.dims.n * self.down * self.across
    }

    /// A patch that none exceeds in either direction, in whole cells.
    pub(super) fn largest(&self) -> Patch {
        let side = |len: usize, parts| len.div_ceil(self.unit).div_ceil(parts) * self.unit;
        let (h, w) = (side(self.dims.h, self.down), side(self.dims.w, self.across));
        Patch { image: 0, y: 0, x: 0, h, w }
    }

    pub(super) fn patch(&self, index: usize) -> Patch {
        let side = |len: usize, parts, part| {
            let cells = share(len.div_ceil(self.unit), parts, part);
            let start = cells.start * self.unit;
            (start as isize, len.min(cells.end * self.unit) - start)
        };
        let (y, h) = side(self.dims.h, self.down, index / self.across % self.down);
        let (x, w) = side(self.dims.w, self.across, index % self.across);
        Patch { image: index / (self.down * self.across), y, x, h, w }
    }

    /// Enough runs of patches for any number of threads, and few enough to give each its own sums.
    pub(super) fn groups(&self) -> usize {
        self.len().min(128)
    }

    /// The patch that the thread will most likely take after this one.
    pub(super) fn after(&self, index: usize) -> Patch {
        self.patch((index + 1) % self.len())
    }

    /// As [`Self::group`], each patch with the one [`after`](Self::after) it.
    pub(super) fn with_next(
        self,
        groups: usize,
        group: usize,
    ) -> impl Iterator<Item = (Patch, Patch)> {
        share(self.len(), groups, group).map(move |index| (self.patch(index), self.after(index)))
    }

    /// The patches of one of `groups` nearly equal runs.
    pub(super) fn group(self, groups: usize, group: usize) -> impl Iterator<Item = Patch> + Clone {
        share(self.len(), groups, group).map(move |index| self.patch(index))
    }
}

/// One of `parts` nearly equal parts of `0..len`.
pub(super) fn share(len: usize, parts: usize, part: usize) -> Range<usize> {
    part * len / parts..(part + 1) * len / parts
}

/// Channels in blocks of one size, but for a shorter last one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Blocks {
    channels: usize,
    pub size: usize,
}

impl Blocks {
    pub(super) fn of_size(channels: usize, size: usize) -> Self {
        Self { channels, size }
    }

    /// About `parts` blocks whose size is a multiple of `unit`.
    pub(super) fn split(channels: usize, parts: usize, unit: usize) -> Self {
        Self { channels, size: channels.div_ceil(parts.max(1)).next_multiple_of(unit) }
    }

    /// Smaller blocks, in steps of `unit`, until there are `count` of them or they have one `unit`.
    pub(super) fn at_least(mut self, count: usize, unit: usize) -> Self {
        while self.len() < count && self.size > unit {
            self.size -= unit;
        }
        self
    }

    pub(super) fn len(&self) -> usize {
        self.channels.div_ceil(self.size)
    }

    pub(super) fn block(&self, index: usize) -> Range<usize> {
        index * self.size..self.channels.min((index + 1) * self.size)
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.len()).map(move |index| self.block(index))
    }
}
