//! Transposes a matrix through registers, one square of vectors at a time.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::matrix::Matrix;
use super::simd::{MAX_LANES, Simd};
use super::workers::Shared;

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
        let (from, to) =
            (self.values.as_ptr(), to.narrow(0..(self.columns - 1) * pitch + width).as_ptr());
        assert!(
            (self.rows - 1) * self.pitch + self.columns <= self.values.len() && self.rows <= width
        );
        vectorised!(
            simd,
            for_vectors!(S, self.rows, |top| {
                for_vectors!(S, self.columns, |left| {
                    let [rows, columns] =
                        [S::LANES.min(self.rows - top), S::LANES.min(self.columns - left)];
                    let room = if rows == S::LANES { rows } else { width - top };
                    let mut square = [simd.splat(0.0); MAX_LANES];
                    for i in 0..S::LANES {
                        if i < rows {
                            // SAFETY: the last row's last column was checked.
                            let row = unsafe {
                                from_raw_parts(from.add((top + i) * self.pitch + left), columns)
                            };
                            square[i] = simd.load(row);
                        }
                    }
                    // Each round of interleaving rotates the bits of an element's index by one.
                    square = interleave(simd, interleave(simd, interleave(simd, square)));
                    if S::LANES == 16 {
                        square = interleave(simd, square);
                    }
                    for i in 0..S::LANES {
                        if i < columns {
                            // SAFETY: `to` reaches to the end of the last row, and the caller has it to itself.
                            let row = unsafe {
                                from_raw_parts_mut(to.add((left + i) * pitch + top), room)
                            };
                            simd.store(row, square[i]);
                        }
                    }
                });
            })
        );
    }
}

#[inline(always)]
fn interleave<S: Simd>(simd: S, old: [S::V; MAX_LANES]) -> [S::V; MAX_LANES] {
    let mut new = old;
    for i in 0..S::LANES / 2 {
        [new[2 * i], new[2 * i + 1]] = simd.zip(old[i], old[i + S::LANES / 2]);
    }
    new
}
