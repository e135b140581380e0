//! The one matrix product behind all dense convolutions.
//!
//! A tile of six rows by [`Simd::TILE_VECTORS`] vectors stays in registers: elements of the left
//! matrix are broadcast, rows of the right one are loaded as vectors. The left matrix is never
//! packed; its strides describe sliding windows or a transpose in place. Each result adds its
//! products in order, so how a product is cut into blocks does not change its bits.

use super::patch::share;
use super::prefetch::{Lines, Prefetch};
use super::simd::{Dot, Simd, Singles};
use super::walk::{Cursor, Walk};

const TILE_ROWS: usize = 6;
/// Steps of depth per turn of a whole tile's loop, whose counting slows narrow tiles.
const UNROLL: usize = 4;

/// The same pointer, of which the compiler now knows nothing. Unlike `black_box`, it costs nothing.
#[inline(always)]
fn opaque(#[allow(unused_mut, reason = "on other targets")] mut pointer: *const f32) -> *const f32 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction in it.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) pointer, options(nostack, preserves_flags));
    }
    pointer
}

/// `result[row, ..] (+)= sum over k of left[row, k] * right[k, ..]`.
pub(super) struct Product<'a> {
    /// Its element `[row, k]` lies at the sum of the offsets in `rows` and `depth`.
    pub left: &'a [f32],
    pub rows: Walk,
    pub depth: Walk,
    /// Its rows are `pitch` apart, and readable up to a whole number of vectors.
    pub right: &'a [f32],
    pub pitch: usize,
    pub columns: usize,
    /// Its rows are written up to a whole number of vectors.
    pub result: &'a mut [f32],
    pub result_rows: Walk,
    pub accumulate: bool,
}

/// The number of columns that one pass over the left matrix covers.
pub(super) const fn panel<S: Simd>() -> usize {
    S::TILE_VECTORS * S::LANES
}

impl Product<'_> {
    /// With `pairs`, the left and right matrices hold words.
    pub(super) fn run<S: Simd>(self, simd: S, pairs: Option<S::Pairs>) {
        match pairs {
            Some(pairs) => self.panels(simd, pairs),
            None => self.panels(simd, Singles),
        }
    }

    fn panels<S: Simd>(mut self, simd: S, dot: impl Dot<S>) {
        let (vectors, rows) = (self.columns.div_ceil(S::LANES), self.rows.len());
        if rows == 0 || vectors == 0 {
            return;
        }
        let width = vectors * S::LANES;
        assert!(self.result_rows.len() == rows);
        assert!(self.result_rows.last() + width <= self.result.len());
        if let Some(last) = self.depth.len().checked_sub(1) {
            assert!(self.rows.last() + self.depth.last() < self.left.len());
            assert!(last * self.pitch + width <= self.right.len());
        }
        let panels = vectors.div_ceil(S::TILE_VECTORS);
        for panel in (0..panels).map(|panel| share(vectors, panels, panel)) {
            let column = panel.start * S::LANES;
            // SAFETY: the assertions cover every offset, and the panel lies within `width`.
            unsafe {
                match panel.len() {
                    4 if S::TILE_VECTORS >= 4 => self.panel::<S, 4>(simd, dot, column),
                    3 if S::TILE_VECTORS >= 3 => self.panel::<S, 3>(simd, dot, column),
                    2 if S::TILE_VECTORS >= 2 => self.panel::<S, 2>(simd, dot, column),
                    _ => self.panel::<S, 1>(simd, dot, column),
                }
            }
        }
    }

    /// # Safety
    /// The matrices must have been checked, and have `N` vectors from `column` on.
    unsafe fn panel<S: Simd, const N: usize>(&mut self, simd: S, dot: impl Dot<S>, column: usize) {
        dot.enter(
            simd,
            #[inline(always)]
            || {
                Prefetch::during(
                    #[inline(always)]
                    |lines| {
                        let mut cursors = (self.rows.cursor(), self.result_rows.cursor());
                        macro_rules! tile {
                            ($rows:expr) => {
                                // SAFETY: the caller's guarantee, and this many rows are left.
                                unsafe {
                                    self.tile::<S, $rows, N>(
                                        (simd, dot),
                                        lines,
                                        &mut cursors,
                                        column,
                                    )
                                }
                            };
                        }
                        let mut left = self.rows.len();
                        while left > 0 {
                            // A tile of few rows would wait on its own sums, so the last two share what is left.
                            let rows = if left < 2 * TILE_ROWS && left > TILE_ROWS {
                                left / 2
                            } else {
                                left
                            };
                            left -= match rows {
                                1 => tile!(1),
                                2 | 3 => tile!(2),
                                4 => tile!(4),
                                5 => tile!(5),
                                _ => tile!(TILE_ROWS),
                            };
                        }
                    },
                )
            },
        );
    }

    /// Computes the next `M` rows and returns `M`.
    ///
    /// # Safety
    /// As for `panel`, and both cursors must have `M` rows left.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices keep the tile in registers")]
    unsafe fn tile<S: Simd, const M: usize, const N: usize>(
        &mut self,
        (simd, dot): (S, impl Dot<S>),
        lines: &mut Lines,
        cursors: &mut (Cursor, Cursor),
        column: usize,
    ) -> usize {
        let left = cursors.0.take::<M>(self.left.as_ptr());
        let result = cursors.1.take::<M>(self.result.as_mut_ptr().wrapping_add(column));
        let mut sums = [[simd.splat(0.0); N]; M];
        let Self { depth, pitch, .. } = *self;
        let mut right = self.right.as_ptr().wrapping_add(column);
        // SAFETY: every offset is one that `panels` has checked.
        unsafe {
            if self.accumulate {
                for m in 0..M {
                    for n in 0..N {
                        sums[m][n] = simd.read(result[m].add(n * S::LANES));
                    }
                }
            }
            for run in 0..depth.runs {
                // Unless the rows' starts are opaque, each gets an index of its own, and registers run out.
                let left = left.map(|row| opaque(row.wrapping_add(run * depth.outer)));
                // The offset in depth, as a pointer so that it can be opaque too.
                let mut k = std::ptr::null::<f32>();
                macro_rules! step {
                    () => {
                        let mut row = [simd.splat(0.0); N];
                        for n in 0..N {
                            row[n] = simd.read(right.add(n * S::LANES));
                        }
                        for m in 0..M {
                            let element = simd.splat(*left[m].byte_add(k.addr()));
                            for n in 0..N {
                                sums[m][n] = dot.dot(simd, element, row[n], sums[m][n]);
                            }
                        }
                        // Or later loads move ahead, and push the sums onto the stack.
                        k = opaque(k.wrapping_add(depth.inner));
                        right = opaque(right.wrapping_add(pitch));
                    };
                }
                let turns = if M == TILE_ROWS { depth.run / UNROLL } else { 0 };
                for _ in 0..turns {
                    // A wider tile's turn takes longer. With fewer lines, thin layers wait for memory.
                    lines.step(N + 2);
                    for _ in 0..UNROLL {
                        step!();
                    }
                }
                for _ in turns * UNROLL..depth.run {
                    lines.step(1);
                    step!();
                }
            }
            for m in 0..M {
                for n in 0..N {
                    simd.write(result[m].add(n * S::LANES).cast_mut(), sums[m][n]);
                }
            }
        }
        M
    }
}
