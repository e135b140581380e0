//! bf16 dot products, which multiply two pairs of values in each 32-bit lane.
//!
//! A *word* is such a pair, stored in an `f32` slot. The matrix product needs no other change for
//! them than its instruction, and half the depth.

use super::Simd;
use crate::cpu::matrix::Matrix;

/// The multiplication in a matrix product.
pub(in crate::cpu) trait Dot<S: Simd>: Copy {
    /// As [`Simd::enter`], with this instruction too.
    fn enter<R>(self, simd: S, body: impl FnOnce() -> R) -> R;
    fn dot(self, simd: S, a: S::V, b: S::V, sum: S::V) -> S::V;
}

/// One `f32` product per lane.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Singles;

impl<S: Simd> Dot<S> for Singles {
    #[inline(always)]
    fn enter<R>(self, simd: S, body: impl FnOnce() -> R) -> R {
        simd.enter(body)
    }

    #[inline(always)]
    fn dot(self, simd: S, a: S::V, b: S::V, sum: S::V) -> S::V {
        simd.fma(a, b, sum)
    }
}

/// Two bf16 products per lane. A value proves that the processor can compute them.
pub(in crate::cpu) trait Pairs<S: Simd>: Dot<S> + Send + Sync {
    /// The word `(a[i], b[i])` in each lane.
    fn beside(self, a: S::V, b: S::V) -> S::V;
    /// The values of `a` and then `b` in their order, neighbours sharing a word.
    fn in_turn(self, a: S::V, b: S::V) -> S::V;

    /// Makes a word of each two neighbours, until `to` is full; `from` continues with zeros.
    #[inline(always)]
    fn narrow(self, simd: S, to: &mut [f32], from: &[f32]) {
        for_vectors!(S, to.len(), |i| {
            let (a, b) = (rest(from, 2 * i), rest(from, 2 * i + S::LANES));
            simd.store(&mut to[i..], self.in_turn(simd.load(a), simd.load(b)));
        });
    }

    /// Makes a word of each `a[i]` and `b[i]`, until `to` is full; both continue with zeros.
    #[inline(always)]
    fn join(self, simd: S, to: &mut [f32], a: &[f32], b: &[f32]) {
        for_vectors!(S, to.len(), |i| {
            simd.store(&mut to[i..], self.beside(simd.load(rest(a, i)), simd.load(rest(b, i))));
        });
    }

    /// Fills `to` with the words of each element of `from` and the one `offset` after it.
    fn fold(self, simd: S, to: &mut [f32], from: &[f32], offset: usize) {
        self.enter(
            simd,
            #[inline(always)]
            || self.join(simd, to, from, rest(from, offset)),
        );
    }

    /// Halves the columns of a matrix, into dense rows.
    fn pair_columns(self, simd: S, to: &mut [f32], from: Matrix) {
        self.enter(
            simd,
            #[inline(always)]
            || {
                let rows = to.chunks_exact_mut(from.columns.div_ceil(2)).take(from.rows);
                for (row, to) in rows.enumerate() {
                    self.narrow(simd, to, from.row(row));
                }
            },
        );
    }

    /// Halves the rows of a matrix, into rows that are `pitch` apart.
    fn pair_rows(self, simd: S, (to, pitch): (&mut [f32], usize), from: Matrix) {
        self.enter(
            simd,
            #[inline(always)]
            || {
                for (pair, to) in to.chunks_exact_mut(pitch).take(from.rows.div_ceil(2)).enumerate()
                {
                    let second =
                        if 2 * pair + 1 < from.rows { from.row(2 * pair + 1) } else { &[] };
                    self.join(simd, to, from.row(2 * pair), second);
                }
            },
        );
    }
}

#[inline(always)]
fn rest(values: &[f32], start: usize) -> &[f32] {
    &values[start.min(values.len())..]
}

/// The [`Simd::Pairs`] of a level that has none.
#[derive(Clone, Copy)]
pub(in crate::cpu) enum NoPairs {}

impl<S: Simd> Dot<S> for NoPairs {
    fn enter<R>(self, _: S, _: impl FnOnce() -> R) -> R {
        match self {}
    }

    fn dot(self, _: S, _: S::V, _: S::V, _: S::V) -> S::V {
        match self {}
    }
}

impl<S: Simd> Pairs<S> for NoPairs {
    fn beside(self, _: S::V, _: S::V) -> S::V {
        match self {}
    }

    fn in_turn(self, _: S::V, _: S::V) -> S::V {
        match self {}
    }
}
