//! A row of attention's scores to its weights, in two passes.

use std::f32::consts::{LN_2, LOG2_E};

use super::rows;
use crate::cpu::simd::Simd;

/// A weight this many halvings below the best is dropped. Its products would otherwise be subnormal.
const NEGLIGIBLE: f32 = -58.0;

/// The softmax of `scale * row`, in place, but for a factor, which it returns. That is 0 if all of
/// the row is blocked.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(
    simd: S,
    row: &mut [f32],
    blocked: Option<&[f32]>,
    scale: f32,
) -> f32 {
    let top = match blocked {
        None => rows::largest(simd, row),
        Some(blocked) => {
            let (blocked, never) = (&blocked[..row.len()], simd.splat(f32::NEG_INFINITY));
            rows::largest_of(
                simd,
                row.len(),
                #[inline(always)]
                |i| {
                    let score = simd.select(simd.load(&blocked[i..]), never, simd.load(&row[i..]));
                    simd.store(&mut row[i..], score);
                    score
                },
            )
        }
    };
    if top == f32::NEG_INFINITY {
        row.fill(0.0);
        return 0.0;
    }
    let (top, scale) = (simd.splat(top), simd.splat(scale * LOG2_E));
    let sum = rows::sum_of(
        simd,
        row.len(),
        #[inline(always)]
        |i| {
            let weight = power_of_two(simd, simd.mul(simd.sub(simd.load(&row[i..]), top), scale));
            simd.store(&mut row[i..], weight);
            weight
        },
    );
    sum.recip()
}

/// For exponents up to 0, within 2e-7. It is zero from [`NEGLIGIBLE`] down.
#[inline(always)]
fn power_of_two<S: Simd>(simd: S, exponent: S::V) -> S::V {
    // Adding it leaves the biased exponent of the nearest whole power in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    // Taylor's series of `2^x`, the highest power first.
    const SERIES: [f32; 7] =
        [1.540_353e-4, 1.333_355_8e-3, 9.618_129e-3, 5.550_411e-2, 0.240_226_5, LN_2, 1.0];
    let shifted = simd.add(exponent, simd.splat(ROUNDER));
    let rest = simd.sub(exponent, simd.sub(shifted, simd.splat(ROUNDER)));
    let mut series = simd.splat(SERIES[0]);
    for &coefficient in &SERIES[1..] {
        series = simd.fma(series, rest, simd.splat(coefficient));
    }
    let (low, high) = (simd.splat(NEGLIGIBLE), simd.splat(f32::INFINITY));
    // Both are gated first: either may be NaN there, and their product subnormal.
    let power = simd.gate(exponent, low, high, simd.bits_to_exponent(shifted));
    simd.mul(simd.gate(exponent, low, high, series), power)
}
