//! Eight lanes as two of Arm's 32 registers, since the kernels count on at least eight.

use std::arch::aarch64::*;

use half::bf16;

use super::{Simd, clipped, padded};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Neon(());

impl Neon {
    /// # Safety
    /// [`Level::Neon`](crate::Level) must be available.
    pub(in crate::cpu) unsafe fn new() -> Self {
        Self(())
    }
}

type V = [float32x4_t; 2];

/// Evaluates `$body` for the low and the high register of the named vectors.
macro_rules! halves {
    (|$($name:ident),*| $body:expr) => {
        [{ $(let $name = $name[0];)* $body }, { $(let $name = $name[1];)* $body }]
    };
}

#[inline(always)]
unsafe fn read(from: *const f32) -> V {
    // SAFETY: the caller guarantees NEON and eight floats.
    unsafe { [vld1q_f32(from), vld1q_f32(from.add(4))] }
}

#[inline(always)]
unsafe fn write(to: *mut f32, [low, high]: V) {
    // SAFETY: the caller guarantees NEON and eight floats.
    unsafe {
        vst1q_f32(to, low);
        vst1q_f32(to.add(4), high);
    }
}

impl Simd for Neon {
    type V = V;
    type Pairs = super::pairs::NoPairs;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    intrinsic_methods! {
        "neon", read, write;

        splat(value: f32) -> V { [vdupq_n_f32(value); 2] }
        load(from: &[f32]) -> V { read(padded::<f32, 8>(from).as_ptr()) }
        store(to: &mut [f32], value: V) -> () { clipped::<f32, 8>(to, bytemuck::cast(value)) }
        load_bf16(from: &[bf16]) -> V {
            let bits: [uint16x4_t; 2] = bytemuck::cast(padded::<bf16, 8>(from));
            halves!(|bits| vreinterpretq_f32_u32(vshll_n_u16::<16>(bits)))
        }
        store_bf16(to: &mut [bf16], value: V) -> () {
            let high = halves!(|value| {
                let bits = vreinterpretq_u32_f32(value);
                let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
                let rounded = vaddq_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7fff)));
                // All bits set is a NaN, whereas rounding one could carry it into zero.
                vshrn_n_u32::<16>(vornq_u32(rounded, vceqq_f32(value, value)))
            });
            clipped::<bf16, 8>(to, bytemuck::cast(high))
        }
        load_u8(from: &[u8]) -> V {
            let words = vmovl_u8(bytemuck::cast(padded::<u8, 8>(from)));
            let words = [vget_low_u16(words), vget_high_u16(words)];
            halves!(|words| vcvtq_f32_u32(vmovl_u16(words)))
        }
        store_u8(to: &mut [u8], value: V) -> () {
            let [low, high] = halves!(|value| vqmovn_u32(vcvtq_u32_f32(value)));
            clipped::<u8, 8>(to, bytemuck::cast(vqmovn_u16(vcombine_u16(low, high))))
        }
        add(a: V, b: V) -> V { halves!(|a, b| vaddq_f32(a, b)) }
        sub(a: V, b: V) -> V { halves!(|a, b| vsubq_f32(a, b)) }
        mul(a: V, b: V) -> V { halves!(|a, b| vmulq_f32(a, b)) }
        div(a: V, b: V) -> V { halves!(|a, b| vdivq_f32(a, b)) }
        sqrt(a: V) -> V { halves!(|a| vsqrtq_f32(a)) }
        fma(a: V, b: V, c: V) -> V { halves!(|a, b, c| vfmaq_f32(c, a, b)) }
        // Unlike x86's, these instructions pass a NaN on from either operand.
        clamp(value: V, low: V, high: V) -> V {
            halves!(|value, low, high| vminq_f32(high, vmaxq_f32(low, value)))
        }
        gate(value: V, low: V, high: V, grad: V) -> V {
            halves!(|value, low, high, grad| {
                let outside = vorrq_u32(vcleq_f32(value, low), vcgeq_f32(value, high));
                vreinterpretq_f32_u32(vbicq_u32(vreinterpretq_u32_f32(grad), outside))
            })
        }
        larger(best: [V; 2], next: [V; 2]) -> [V; 2] {
            let ([best, best_tag], [next, next_tag]) = (best, next);
            let wins = halves!(|best, next| vornq_u32(vcgtq_f32(next, best), vceqq_f32(next, next)));
            [
                halves!(|wins, next, best| vbslq_f32(wins, next, best)),
                halves!(|wins, next_tag, best_tag| vbslq_f32(wins, next_tag, best_tag)),
            ]
        }
        select(test: V, a: V, b: V) -> V { halves!(|test, a, b| vbslq_f32(vceqzq_f32(test), b, a)) }
        bits_to_exponent(value: V) -> V {
            halves!(|value| vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(value))))
        }
        zip(a: V, b: V) -> [V; 2] { halves!(|a, b| [vzip1q_f32(a, b), vzip2q_f32(a, b)]) }
    }
}
