//! A list, per thread, of cache lines that will be needed soon.
//!
//! Patches are read in short bursts, which the processor's own prefetcher does not follow. So a task
//! lists what comes next, and the inner loops fetch one line per step: memory then works while the
//! arithmetic does. The list is only a hint. It changes no result and may name any address.

use std::cell::Cell;
use std::ops::Range;

use super::gemm::Walk;
use super::patch::Patch;
use crate::ops::Dims;

/// Bytes in a cache line.
pub(super) const LINE: usize = 64;
/// More would push the work at hand out of the cache.
const MOST_LINES: usize = 8192;

thread_local! {
    static LINES: Cell<Vec<usize>> = const { Cell::new(Vec::new()) };
}

/// This thread's list, while it is held. The latest request is served first.
pub(super) struct Ahead(Vec<usize>);

impl Ahead {
    #[inline(always)]
    pub(super) fn resume() -> Self {
        Self(LINES.take())
    }

    /// Replaces the requests that were not served in time with new ones.
    pub(super) fn next(request: impl FnOnce(&mut Self)) {
        let mut ahead = Self::resume();
        ahead.0.clear();
        request(&mut ahead);
    }

    /// Requests `len` elements at each offset of a walk from `start`.
    pub(super) fn request<T>(&mut self, start: *const T, mut walk: Walk, mut len: usize) {
        if walk.inner == len {
            (len, walk.run) = (len * walk.run, 1);
        }
        for run in (0..walk.runs).rev() {
            for step in (0..walk.run).rev() {
                let first =
                    start as usize + (run * walk.outer + step * walk.inner) * size_of::<T>();
                let lines = first / LINE..(first + len * size_of::<T>()).div_ceil(LINE);
                if self.0.len() + lines.len() > MOST_LINES {
                    return;
                }
                self.0.extend(lines.rev().map(|line| line * LINE));
            }
        }
    }

    /// Requests some channels of the part of a patch that lies within its image.
    pub(super) fn request_patch<T>(
        &mut self,
        maps: *const T,
        dims: Dims,
        patch: Patch,
        channels: &Range<usize>,
    ) {
        let Patch { image, y, x, h: runs, w: run } = patch.within(dims);
        let start =
            maps.wrapping_add(dims.pixel(image, y as usize, x as usize) * dims.c + channels.start);
        self.request(
            start,
            Walk { runs, outer: dims.w * dims.c, run, inner: dims.c },
            channels.len(),
        );
    }

    /// Runs inner loops that serve the requests.
    #[inline(always)]
    pub(super) fn during(body: impl FnOnce(&mut Lines)) {
        let mut ahead = Self::resume();
        let mut lines = Lines(&ahead.0);
        body(&mut lines);
        let left = lines.0.len();
        ahead.0.truncate(left);
    }
}

/// The lines still to fetch, in a form that stays in registers.
pub(super) struct Lines<'a>(&'a [usize]);

impl Lines<'_> {
    /// Fetches the next line, if there is one.
    #[inline(always)]
    pub(super) fn step(&mut self) {
        if let Some((&_address, rest)) = self.0.split_last() {
            self.0 = rest;
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has the instruction, and it never faults.
            unsafe {
                use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
                _mm_prefetch::<_MM_HINT_T1>(_address as *const i8);
            }
        }
    }
}

impl Drop for Ahead {
    #[inline(always)]
    fn drop(&mut self) {
        LINES.set(std::mem::take(&mut self.0));
    }
}
