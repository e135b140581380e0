//! Transposes a matrix through registers, one square of vectors at a time.

use super::simd::{MAX_LANES, Simd};
use super::workers::Shared;

/// A matrix whose rows are `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub pitch: usize,
}

impl Matrix<'_> {
    /// Writes each column as a row of `width` floats, `pitch` apart; zeros fill up a last vector.
    pub(super) fn transpose<S: Simd>(self, simd: S, to: &mut [f32], width: usize, pitch: usize) {
        // SAFETY: `to` is borrowed exclusively.
        unsafe { self.transpose_shared(simd, Shared::new(to), width, pitch) }
    }

    /// # Safety
    /// No other task may touch the rows that are written.
    #[allow(clippy::needless_range_loop, reason = "indices keep the square in registers")]
    pub(super) unsafe fn transpose_shared<S: Simd>(
        self,
        simd: S,
        to: Shared<f32>,
        width: usize,
        pitch: usize,
    ) {
        vectorised!(simd, {
            for top in (0..self.rows).step_by(S::LANES) {
                for left in (0..self.columns).step_by(S::LANES) {
                    let (rows, columns) = (self.rows - top, self.columns - left);
                    let mut square = [simd.splat(0.0); MAX_LANES];
                    for i in 0..S::LANES {
                        if i < rows {
                            let row = &self.values[(top + i) * self.pitch + left..];
                            square[i] = simd.load(&row[..columns]);
                        }
                    }
                    // Each round of interleaving rotates the bits of an element's index by one.
                    for _ in 0..S::LANES.ilog2() {
                        let old = square;
                        for i in 0..S::LANES / 2 {
                            [square[2 * i], square[2 * i + 1]] =
                                simd.zip(old[i], old[i + S::LANES / 2]);
                        }
                    }
                    for i in 0..S::LANES {
                        if i < columns {
                            let row = (left + i) * pitch;
                            // SAFETY: the caller has these rows to itself.
                            simd.store(unsafe { to.part(row + top..row + width) }, square[i]);
                        }
                    }
                }
            }
        });
    }
}
