//! The one-dimensional transforms of F(4, 3) and their transposes.
//!
//! The points are 0, +-A, +-B and infinity, with A = 1 / sqrt(2) and B = sqrt(2). With fused
//! multiply-adds they cost the same as the textbook's +-1 and +-2, and they round far less.

use std::f32::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};

use crate::cpu::simd::Simd;

/// One over the product of a point's distances to the other finite points.
const AT_A: f32 = -1.0 / 1.5;
const AT_B: f32 = 1.0 / 6.0;

/// A linear map from `IN` vectors to `OUT`.
pub(super) trait Transform<const IN: usize, const OUT: usize> {
    fn line<S: Simd>(simd: S, values: [S::V; IN]) -> [S::V; OUT];
}

/// `factor * a + b`.
#[inline(always)]
fn plus<S: Simd>(simd: S, factor: f32, a: S::V, b: S::V) -> S::V {
    simd.fma(simd.splat(factor), a, b)
}

#[inline(always)]
fn times<S: Simd>(simd: S, factor: f32, a: S::V) -> S::V {
    simd.mul(simd.splat(factor), a)
}

/// Six source pixels to points.
pub(super) struct Window;

impl Transform<6, 6> for Window {
    #[inline(always)]
    fn line<S: Simd>(s: S, d: [S::V; 6]) -> [S::V; 6] {
        let (even_a, odd_a) = (plus(s, -2.0, d[2], d[4]), plus(s, -2.0, d[1], d[3]));
        let (even_b, odd_b) = (plus(s, -0.5, d[2], d[4]), plus(s, -0.5, d[1], d[3]));
        [
            plus(s, -2.5, d[2], s.add(d[0], d[4])),
            plus(s, A, odd_a, even_a),
            plus(s, -A, odd_a, even_a),
            plus(s, B, odd_b, even_b),
            plus(s, -B, odd_b, even_b),
            plus(s, -2.5, d[3], s.add(d[1], d[5])),
        ]
    }
}

/// Three taps to points.
pub(super) struct Taps;

impl Transform<3, 6> for Taps {
    #[inline(always)]
    fn line<S: Simd>(s: S, g: [S::V; 3]) -> [S::V; 6] {
        let even_a = times(s, AT_A, plus(s, 0.5, g[2], g[0]));
        let even_b = times(s, AT_B, plus(s, 2.0, g[2], g[0]));
        [
            g[0],
            plus(s, AT_A * A, g[1], even_a),
            plus(s, -AT_A * A, g[1], even_a),
            plus(s, AT_B * B, g[1], even_b),
            plus(s, -AT_B * B, g[1], even_b),
            g[2],
        ]
    }
}

/// The transpose: points to the gradient of three taps.
impl Transform<6, 3> for Taps {
    #[inline(always)]
    fn line<S: Simd>(s: S, m: [S::V; 6]) -> [S::V; 3] {
        let (sum_a, sum_b) = (s.add(m[1], m[2]), s.add(m[3], m[4]));
        [
            plus(s, AT_A, sum_a, plus(s, AT_B, sum_b, m[0])),
            plus(s, AT_A * A, s.sub(m[1], m[2]), times(s, AT_B * B, s.sub(m[3], m[4]))),
            plus(s, AT_A * 0.5, sum_a, plus(s, AT_B * 2.0, sum_b, m[5])),
        ]
    }
}

/// Points to four target pixels.
pub(super) struct Tile;

impl Transform<6, 4> for Tile {
    #[inline(always)]
    fn line<S: Simd>(s: S, m: [S::V; 6]) -> [S::V; 4] {
        let (sum_a, sum_b) = (s.add(m[1], m[2]), s.add(m[3], m[4]));
        let (odd_a, odd_b) = (s.sub(m[1], m[2]), s.sub(m[3], m[4]));
        [
            s.add(m[0], s.add(sum_a, sum_b)),
            plus(s, A, odd_a, times(s, B, odd_b)),
            plus(s, 0.5, sum_a, times(s, 2.0, sum_b)),
            plus(s, 0.5 * A, odd_a, plus(s, 2.0 * B, odd_b, m[5])),
        ]
    }
}

/// The transpose: four target pixels to points.
impl Transform<4, 6> for Tile {
    #[inline(always)]
    fn line<S: Simd>(s: S, y: [S::V; 4]) -> [S::V; 6] {
        let (even_a, odd_a) = (plus(s, 0.5, y[2], y[0]), plus(s, 0.5, y[3], y[1]));
        let (even_b, odd_b) = (plus(s, 2.0, y[2], y[0]), plus(s, 2.0, y[3], y[1]));
        [
            y[0],
            plus(s, A, odd_a, even_a),
            plus(s, -A, odd_a, even_a),
            plus(s, B, odd_b, even_b),
            plus(s, -B, odd_b, even_b),
            y[3],
        ]
    }
}
