//! Functions of one `f32` without calls or branches, so that loops over them are vectorised.
//! Each function is within about 3e-7.

use std::f32::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, SQRT_2};

/// `if test { a } else { b }` with both sides computed, which is what a vector does.
#[inline(always)]
pub(super) fn select(test: bool, a: f32, b: f32) -> f32 {
    std::hint::select_unpredictable(test, a, b)
}

/// The larger of two, or NaN if either is.
#[inline(always)]
pub(super) fn max(a: f32, b: f32) -> f32 {
    select((b > a) | b.is_nan(), b, a)
}

/// The smaller of two, or NaN if either is.
#[inline(always)]
pub(super) fn min(a: f32, b: f32) -> f32 {
    select((b < a) | b.is_nan(), b, a)
}

/// The polynomial with these coefficients, the constant one first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for i in (0..N - 1).rev() {
        sum = sum * x + coefficients[i];
    }
    sum
}

/// Results that would be subnormal are zero, since those slow every later kernel down.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    // Adding it leaves a rounded integer in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // The first part of ln 2 has so few digits that its multiples are exact.
    const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let clamped = select(x < -86.0, -86.0, select(x > 89.0, 89.0, x));
    let shifted = clamped * LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = clamped - twos * LN_2_PARTS[0] - twos * LN_2_PARTS[1];
    // Twice the series, and half the power of two, whose exponent would not reach 128.
    let series = [2.0, 2.0, 1.0, 1.0 / 3.0, 1.0 / 12.0, 1.0 / 60.0, 1.0 / 360.0, 1.0 / 2520.0];
    let power = f32::from_bits(shifted.to_bits().wrapping_add(126) << 23);
    select(x < -86.0, 0.0, polynomial(rest, series) * power)
}

/// `ln((1 + s) / (1 - s))` for `s` up to a third.
#[inline(always)]
fn log_of_ratio(s: f32) -> f32 {
    s * polynomial(s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0])
}

#[inline(always)]
pub(super) fn log(x: f32) -> f32 {
    let is_subnormal = x < f32::MIN_POSITIVE;
    let bits = (x * select(is_subnormal, 16_777_216.0, 1.0)).to_bits() as i32;
    let twos = bits.wrapping_sub((SQRT_2 / 2.0).to_bits() as i32) >> 23;
    let near_one = f32::from_bits(bits.wrapping_sub(twos << 23) as u32);
    let twos = twos as f32 - select(is_subnormal, 24.0, 0.0);
    let finite = twos * LN_2 + log_of_ratio((near_one - 1.0) / (near_one + 1.0));
    let other = select(x == 0.0, f32::NEG_INFINITY, select(x < 0.0, f32::NAN, x));
    select((x > 0.0) & (x < f32::INFINITY), finite, other)
}

/// The sine of `x + quarters * pi / 2`. The turns are taken off in `f64`, which keeps the digits
/// of angles up to a billion.
#[inline(always)]
pub(super) fn sine(x: f32, quarters: u32) -> f32 {
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    let shifted = f64::from(x) * std::f64::consts::FRAC_2_PI + ROUNDER;
    let rest = (f64::from(x) - (shifted - ROUNDER) * std::f64::consts::FRAC_PI_2) as f32;
    let (quarter, square) = ((shifted.to_bits() as u32).wrapping_add(quarters), rest * rest);
    let sin =
        rest * polynomial(square, [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0]);
    let cos = polynomial(square, [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0]);
    f32::from_bits(select(quarter & 1 == 0, sin, cos).to_bits() ^ ((quarter & 2) << 30))
}

#[inline(always)]
pub(super) fn atan(x: f32) -> f32 {
    // Angles are measured from the nearest multiple of 45 degrees.
    let size = x.abs();
    let (is_steep, is_flat) = (size > SQRT_2 + 1.0, size < SQRT_2 - 1.0);
    let base = select(is_steep, FRAC_PI_2, select(is_flat, 0.0, FRAC_PI_4));
    let rise = select(is_steep, -1.0, select(is_flat, size, size - 1.0));
    let rest = rise / select(is_steep, size, select(is_flat, 1.0, size + 1.0));
    let series =
        [1.0, -1.0 / 3.0, 0.2, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0, 1.0 / 13.0, -1.0 / 15.0];
    (base + rest * polynomial(rest * rest, series)).copysign(x)
}

#[inline(always)]
pub(super) fn tanh(x: f32) -> f32 {
    let series = [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0, -1382.0 / 155_925.0];
    let decay = exp(-2.0 * x.abs());
    select(
        x.abs() < 0.35,
        x * polynomial(x * x, series),
        ((1.0 - decay) / (1.0 + decay)).copysign(x),
    )
}

#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    let decay = exp(-x.abs());
    select(x < 0.0, decay, 1.0) / (1.0 + decay)
}

#[inline(always)]
pub(super) fn softplus(x: f32) -> f32 {
    let decay = exp(-x.abs());
    select(x > 0.0, x, 0.0) + log_of_ratio(decay / (2.0 + decay))
}

/// Taylor's series near zero, and elsewhere formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
    let series = [
        1.0,
        -1.0 / 3.0,
        0.1,
        -1.0 / 42.0,
        1.0 / 216.0,
        -1.0 / 1320.0,
        1.0 / 9360.0,
        -1.0 / 75_600.0,
    ];
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let tail =
        t * polynomial(t, [0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]);
    let near = FRAC_2_SQRT_PI * x * polynomial(x * x, series);
    select(x.abs() < 0.75, near, (1.0 - tail * exp(-x * x)).copysign(x))
}
