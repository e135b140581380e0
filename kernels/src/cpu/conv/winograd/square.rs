//! Applies a transform along both axes of many squares of pixels, taps or points.

use super::transform::Transform;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Shared;

/// Where a series of squares lies. A square's element is a run of channels.
#[derive(Clone, Copy)]
pub(super) struct Squares {
    /// From one square to the next.
    pub next: usize,
    /// From one row of a square to the next, and from one column to the next.
    pub row: usize,
    pub column: usize,
}

impl Squares {
    /// Squares of points, stored as one plane per point with the squares `pitch` apart in it.
    pub(super) fn planes(plane: usize, pitch: usize) -> Self {
        Self { next: pitch, row: 6 * plane, column: plane }
    }

    /// Squares four pixels apart along a band of `width` pixels.
    pub(super) fn tiles(width: usize, pitch: usize) -> Self {
        Self { next: 4 * pitch, row: width * pitch, column: pitch }
    }

    /// Squares of 3x3 taps, one matrix per tap.
    pub(super) fn taps(matrix: usize, pitch: usize) -> Self {
        Self { next: pitch, row: 3 * matrix, column: matrix }
    }

    fn end(&self, count: usize, side: usize, width: usize) -> usize {
        (count - 1) * self.next + (side - 1) * (self.row + self.column) + width
    }
}

/// Transforms `count` squares of `channels`, which are rounded up to whole vectors.
///
/// # Safety
/// No other task may touch the elements that are written.
#[allow(clippy::needless_range_loop, reason = "indices keep the square in registers")]
pub(super) unsafe fn transform<
    S: Simd,
    T: Transform<IN, OUT>,
    const IN: usize,
    const OUT: usize,
>(
    simd: S,
    (count, channels): (usize, usize),
    (from, source): (&[f32], Squares),
    (to, target): (Shared<f32>, Squares),
) {
    let width = channels.next_multiple_of(S::LANES);
    let from = from[..source.end(count, IN, width)].as_ptr();
    let to = to.narrow(0..target.end(count, OUT, width)).as_ptr();
    prefetching!(simd, move |lines| {
        for square in 0..count {
            for c in (0..width).step_by(S::LANES) {
                let mut columns = [[simd.splat(0.0); OUT]; IN];
                for x in 0..IN {
                    let mut column = [simd.splat(0.0); IN];
                    for y in 0..IN {
                        let at = square * source.next + y * source.row + x * source.column + c;
                        // SAFETY: `at` and its vector lie before the end that was checked.
                        column[y] = unsafe { simd.read(from.add(at)) };
                    }
                    columns[x] = T::line(simd, column);
                    lines.step(1);
                }
                for y in 0..OUT {
                    let mut row = [simd.splat(0.0); IN];
                    for x in 0..IN {
                        row[x] = columns[x][y];
                    }
                    let row = T::line(simd, row);
                    for x in 0..OUT {
                        let at = square * target.next + y * target.row + x * target.column + c;
                        // SAFETY: as above, and the caller has the element to itself.
                        unsafe { simd.write(to.add(at), row[x]) };
                    }
                }
            }
        }
    });
}
