//! The losses and peak decoding. The exponentials are plain loops that the compiler vectorises.

mod center;
mod cross_entropy;
mod exponential;
mod peaks;

use half::bf16;

use super::Cpu;
use super::simd::Float;
use crate::Result;
use crate::ops::{CenterLoss, CenterTotals, CrossEntropy, LossKernels, Peaks};

impl LossKernels for Cpu {
    fn center_totals(&self, operation: CenterTotals) -> Result<()> {
        center::totals(self, operation)
    }

    fn center_loss(&self, operation: CenterLoss) -> Result<()> {
        with_float!(operation.logits.dtype(), |T| center::run::<T>(self, operation))
    }

    fn cross_entropy(&self, operation: CrossEntropy) -> Result<()> {
        with_float!(operation.logits.dtype(), |T| cross_entropy::run::<T>(self, operation))
    }

    fn peaks(&self, operation: Peaks) -> Result<()> {
        with_float!(operation.logits.dtype(), |T| peaks::run::<T>(self, operation))
    }
}

/// An activation type, one element at a time and without branches.
trait Scalar: Float {
    fn widen(self) -> f32;
    fn narrow(value: f32) -> Self;
}

impl Scalar for f32 {
    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        value
    }
}

impl Scalar for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
        Self::from_bits(if value.is_nan() { 0x7fc0 } else { rounded as u16 })
    }
}

/// Adds up `values` in an order that is the same at every level.
#[inline(always)]
fn sum(values: &[f32]) -> f64 {
    let (vectors, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for vector in vectors {
        for (lane, value) in lanes.iter_mut().zip(vector) {
            *lane += value;
        }
    }
    lanes.iter().chain(rest).map(|&value| f64::from(value)).sum()
}
