//! Sums over pixels that several tasks contribute to. Each has its own slot, and the slots are added
//! in order, so the result does not depend on which thread ran what.

use std::ops::Range;

use super::patch::Blocks;
use super::simd::{MAX_LANES, Simd};
use super::workers::{Scratch, Shared, Workers};
use crate::ops::Dims;
use crate::{Result, SpanMut};

/// Two sums per channel and the pixel count, as in [`NormSums`](crate::ops::NormSums).
pub(super) struct ChannelSums<'a> {
    dims: Dims,
    pitch: usize,
    slots: Scratch<'a>,
    total: &'a mut [f32],
}

impl<'a> ChannelSums<'a> {
    pub(super) fn new(
        workers: &'a Workers,
        dims: Dims,
        slots: usize,
        total: SpanMut<'a>,
    ) -> Result<Self> {
        let pitch = dims.c.next_multiple_of(MAX_LANES);
        let mut slots = workers.scratch(slots * 2 * pitch)?;
        slots.fill(0.0);
        Ok(Self { dims, pitch, slots, total: total.host()? })
    }

    /// # Safety
    /// Nothing else may hold these channels of this slot.
    #[allow(clippy::mut_from_ref, reason = "the caller guarantees that slots are disjoint")]
    pub(super) unsafe fn slot(&self, slot: usize, channels: &Range<usize>) -> [&mut [f32]; 2] {
        [2 * slot, 2 * slot + 1].map(|row| row * self.pitch).map(|row| {
            // SAFETY: the two rows are disjoint, and the caller guarantees the rest.
            unsafe { self.slots.shared().part(row + channels.start..row + channels.end) }
        })
    }

    pub(super) fn finish<S: Simd>(self, simd: S) {
        let channels = self.dims.c;
        let mut total = vec![0.0f64; 2 * self.pitch];
        vectorised!(simd, {
            for slot in self.slots.chunks_exact(total.len()) {
                for (total, &part) in total.iter_mut().zip(slot) {
                    *total += f64::from(part);
                }
            }
        });
        let rows = total.chunks_exact(self.pitch).flat_map(|row| &row[..channels]);
        self.total.iter_mut().zip(rows).for_each(|(to, &sum)| *to = sum as f32);
        self.total[2 * channels] = self.dims.pixels() as f32;
    }
}

/// A weight gradient, which each group of pixels computes a whole copy of.
pub(super) struct WeightSums<'a> {
    total: Shared<'a, f32>,
    len: usize,
    /// The first group writes straight to `total`, unless that must be kept.
    direct: usize,
    copies: Scratch<'a>,
}

impl<'a> WeightSums<'a> {
    pub(super) fn new(
        workers: &'a Workers,
        total: &'a mut [f32],
        groups: usize,
        accumulate: bool,
    ) -> Result<Self> {
        let (len, direct) = (total.len(), usize::from(!accumulate));
        let copies = workers.scratch((groups - direct) * len)?;
        Ok(Self { total: Shared::new(total), len, direct, copies })
    }

    /// The group's copy, all of which its tasks must overwrite.
    pub(super) fn group(&self, group: usize) -> Shared<'_, f32> {
        match group.checked_sub(self.direct) {
            Some(copy) => self.copies.shared().narrow(copy * self.len..(copy + 1) * self.len),
            None => self.total,
        }
    }

    pub(super) fn finish<S: Simd>(self, simd: S, workers: &Workers) {
        if self.copies.is_empty() {
            return;
        }
        let chunks =
            Blocks::of_size(self.len, (self.len / workers.parts_wanted(1)).clamp(256, 4096));
        workers.run(chunks.len(), |chunk| {
            let range = chunks.block(chunk);
            // SAFETY: each task has its own chunk, and the groups are done.
            let total = unsafe { self.total.part(range.clone()) };
            for copy in self.copies.chunks_exact(self.len) {
                add(simd, total, &copy[range.clone()]);
            }
        });
    }
}

/// `to += from`, as far as both reach.
pub(super) fn add<S: Simd>(simd: S, to: &mut [f32], from: &[f32]) {
    vectorised!(simd, {
        let len = to.len().min(from.len());
        let (to, from) = (&mut to[..len], &from[..len]);
        for_vectors!(S, len, |i| {
            let sum = simd.add(simd.load(&to[i..]), simd.load(&from[i..]));
            simd.store(&mut to[i..], sum);
        });
    });
}

/// Adds a vector to each row of a slot, from channel `c` on.
#[inline(always)]
pub(super) fn add_to_sums<S: Simd>(
    simd: S,
    slot: &mut Option<[&mut [f32]; 2]>,
    c: usize,
    sums: [S::V; 2],
) {
    if let Some(rows) = slot {
        for (row, sum) in rows.iter_mut().zip(sums) {
            let total = simd.add(simd.load(&row[c..]), sum);
            simd.store(&mut row[c..], total);
        }
    }
}
