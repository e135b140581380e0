//! Sums and maxima of a row, a vector at a time. Rows are often short, so no part is left to scalars.

use crate::cpu::simd::{MAX_LANES, Simd};

/// The running results in a [`fold`], enough to hide an addition's latency.
const CHAINS: usize = 4;

/// The first lanes.
#[inline(always)]
fn first<S: Simd, const N: usize>(simd: S, vector: S::V) -> [f32; N] {
    let mut lanes = [0.0; MAX_LANES];
    simd.put(&mut lanes, 0, vector);
    std::array::from_fn(|lane| lanes[lane])
}

/// Combines the halves of `a`, and those of `b`, and interleaves the results.
#[inline(always)]
fn halved<S: Simd>(simd: S, [a, b]: [S::V; 2], combine: impl Fn(S::V, S::V) -> S::V) -> S::V {
    let [low, high] = simd.zip(a, b);
    combine(low, high)
}

#[inline(always)]
fn sums<S: Simd>(simd: S, pair: [S::V; 2]) -> S::V {
    halved(
        simd,
        pair,
        #[inline(always)]
        |a, b| simd.add(a, b),
    )
}

/// The sum of the lanes of each vector.
#[inline(always)]
pub(super) fn totals<S: Simd>(simd: S, [a, b, c, d]: [S::V; 4]) -> [f32; 4] {
    let mut all = sums(simd, [sums(simd, [a, c]), sums(simd, [b, d])]);
    // Each vector has a lane in every four, which a round spreads to twice as many.
    for _ in 2..S::LANES.ilog2() {
        all = sums(simd, [all; 2]);
    }
    let lanes: [f32; MAX_LANES] = first(simd, all);
    std::array::from_fn(|vector| lanes[vector * S::LANES / 4])
}

/// Combines all lanes of `term(i)` for the start `i` of each vector of `len` elements.
#[inline(always)]
fn fold<S: Simd>(
    simd: S,
    len: usize,
    mut term: impl FnMut(usize) -> S::V,
    (start, combine): (f32, impl Fn(S::V, S::V) -> S::V + Copy),
) -> f32 {
    let (mut all, mut at) = (simd.splat(start), 0);
    if len >= 2 * CHAINS * S::LANES {
        let mut chains = [all; CHAINS];
        while len - at >= CHAINS * S::LANES {
            for chain in &mut chains {
                (*chain, at) = (combine(*chain, term(at)), at + S::LANES);
            }
        }
        all = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
    }
    while len - at >= S::LANES {
        (all, at) = (combine(all, term(at)), at + S::LANES);
    }
    if at < len {
        let is_within = simd.load(&[1.0; MAX_LANES][..len - at]);
        all = combine(all, simd.select(is_within, term(at), simd.splat(start)));
    }
    for _ in 0..S::LANES.ilog2() {
        all = halved(simd, [all; 2], combine);
    }
    first::<S, 1>(simd, all)[0]
}

/// Adds up `term`, as in [`fold`].
#[inline(always)]
pub(super) fn sum_of<S: Simd>(simd: S, len: usize, term: impl FnMut(usize) -> S::V) -> f32 {
    fold(
        simd,
        len,
        term,
        (
            0.0,
            #[inline(always)]
            |a, b| simd.add(a, b),
        ),
    )
}

/// The largest of `term`, as in [`fold`], or NaN if there is one.
#[inline(always)]
pub(super) fn largest_of<S: Simd>(simd: S, len: usize, term: impl FnMut(usize) -> S::V) -> f32 {
    fold(
        simd,
        len,
        term,
        (
            f32::NEG_INFINITY,
            #[inline(always)]
            |a, b| simd.larger([a; 2], [b; 2])[0],
        ),
    )
}

#[inline(always)]
pub(super) fn sum<S: Simd>(simd: S, values: &[f32]) -> f32 {
    sum_of(
        simd,
        values.len(),
        #[inline(always)]
        |i| simd.load(&values[i..]),
    )
}

#[inline(always)]
pub(super) fn largest<S: Simd>(simd: S, values: &[f32]) -> f32 {
    largest_of(
        simd,
        values.len(),
        #[inline(always)]
        |i| simd.load(&values[i..]),
    )
}

#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let b = &b[..a.len()];
    sum_of(
        simd,
        a.len(),
        #[inline(always)]
        |i| simd.mul(simd.load(&a[i..]), simd.load(&b[i..])),
    )
}
