//! A list, per thread, of addresses that will be needed soon.
//!
//! Patches are read in short bursts, which the processor's own prefetcher does not follow. So a task
//! lists what comes next, and the inner loops fetch a few lines per step: memory then works while the
//! arithmetic does. The list is only a hint. It changes no result and may name any address.

use std::cell::Cell;
use std::ops::Range;

use super::patch::Patch;
use super::walk::Walk;
use crate::ops::Dims;

/// As [`vectorised!`], for inner loops that fetch `$lines` ahead as they go.
macro_rules! prefetching {
    ($simd:expr, $($move:ident)? |$lines:ident| $body:expr) => {
        $simd.enter(
            #[inline(always)]
            $($move)? || {
                $crate::cpu::simd::align_stack();
                $crate::cpu::prefetch::Prefetch::during(
                    #[inline(always)]
                    $($move)? |$lines| $body,
                )
            },
        )
    };
}

/// Bytes in a cache line.
const LINE: usize = 64;
/// More would push the work at hand out of the cache.
const MOST_BYTES: usize = 512 << 10;

thread_local! {
    static RUNS: Cell<Vec<Range<usize>>> = const { Cell::new(Vec::new()) };
}

/// This thread's list of addresses to prefetch, while it is held. The latest request is served first.
pub(super) struct Prefetch {
    runs: Vec<Range<usize>>,
    /// The bytes that may still be requested.
    room: usize,
}

impl Prefetch {
    #[inline(always)]
    pub(super) fn resume() -> Self {
        Self { runs: RUNS.take(), room: MOST_BYTES }
    }

    /// Replaces the requests that were not served in time with new ones.
    pub(super) fn next(request: impl FnOnce(&mut Self)) {
        let mut prefetch = Self::resume();
        prefetch.runs.clear();
        request(&mut prefetch);
    }

    /// Requests `len` elements at each offset of a walk from `start`.
    pub(super) fn request<T>(&mut self, start: *const T, mut walk: Walk, mut len: usize) {
        if walk.inner == len {
            (len, walk.run) = (len * walk.run, 1);
        }
        let bytes = len * size_of::<T>();
        for run in (0..walk.runs).rev() {
            for step in (0..walk.run).rev() {
                let Some(room) = self.room.checked_sub(bytes) else { return };
                let first = start.wrapping_add(run * walk.outer + step * walk.inner) as usize;
                self.runs.push(first / LINE * LINE..first + bytes);
                self.room = room;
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
        let mut prefetch = Self::resume();
        let mut lines = Lines { run: 0..0, later: &mut prefetch.runs };
        body(&mut lines);
        if !lines.run.is_empty() {
            lines.later.push(lines.run);
        }
    }
}

/// The lines still to fetch, in a form that stays in registers.
pub(super) struct Lines<'a> {
    run: Range<usize>,
    later: &'a mut Vec<Range<usize>>,
}

impl Lines<'_> {
    /// Fetches the next `count` lines, if there are any.
    #[inline(always)]
    pub(super) fn step(&mut self, count: usize) {
        if self.run.is_empty() {
            let Some(run) = self.later.pop() else { return };
            self.run = run;
        }
        for line in 0..count {
            fetch((self.run.start + line * LINE) as *const u8);
        }
        self.run.start += count * LINE;
    }
}

/// Starts to bring the line at any address into the second-level cache.
#[inline(always)]
pub(super) fn fetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

impl Drop for Prefetch {
    #[inline(always)]
    fn drop(&mut self) {
        RUNS.set(std::mem::take(&mut self.runs));
    }
}
