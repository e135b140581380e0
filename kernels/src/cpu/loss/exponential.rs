//! `exp` and `ln(1 + x)` on the ranges that losses need, to about 2e-7, without calls or branches.

/// `exp(x)` for `x <= 0`. It stops falling at `exp(-25)`, so that a cube is no subnormal, which
/// would slow every later kernel down.
#[inline(always)]
pub(super) fn exp_negative(x: f32) -> f32 {
    // Adding it leaves a rounded integer in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = if x < -25.0 { -25.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let r = x - twos * LN_2[0] - twos * LN_2[1];
    let high = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * high)));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// `ln(1 + x)` for `x` from 0 to 1, by the series of the inverse hyperbolic tangent.
#[inline(always)]
pub(super) fn ln_1p(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let q = s * s;
    let high = 1.0 / 9.0 + q * (1.0 / 11.0 + q * (1.0 / 13.0));
    2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (1.0 / 5.0 + q * (1.0 / 7.0 + q * high))))
}
