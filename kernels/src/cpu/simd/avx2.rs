//! Eight lanes in 16 registers.

use std::arch::x86_64::*;

use half::bf16;

use super::{Simd, clipped, padded};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Avx2(());

impl Avx2 {
    /// # Safety
    /// [`Level::Avx2`](crate::Level) must be available.
    pub(in crate::cpu) unsafe fn new() -> Self {
        Self(())
    }
}

type V = __m256;

#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

impl Simd for Avx2 {
    type V = V;
    type Pairs = super::pairs::NoPairs;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;

    intrinsic_methods! {
        "avx2,fma", _mm256_loadu_ps, _mm256_storeu_ps;

        splat(value: f32) -> V { _mm256_set1_ps(value) }
        // A call for the short case, even a cold one, would push the loops' sums onto the stack.
        load(from: &[f32]) -> V {
            match from.len() {
                8.. => _mm256_loadu_ps(from.as_ptr()),
                len => _mm256_maskload_ps(from.as_ptr(), first_lanes(len)),
            }
        }
        store(to: &mut [f32], value: V) -> () {
            match to.len() {
                8.. => _mm256_storeu_ps(to.as_mut_ptr(), value),
                len => _mm256_maskstore_ps(to.as_mut_ptr(), first_lanes(len), value),
            }
        }
        load_bf16(from: &[bf16]) -> V {
            let wide = _mm256_cvtepu16_epi32(bytemuck::cast(padded::<bf16, 8>(from)));
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(wide))
        }
        store_bf16(to: &mut [bf16], value: V) -> () {
            let bits = _mm256_castps_si256(value);
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff)));
            // All bits set is a NaN, whereas rounding one could carry it into zero.
            let nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(value, value));
            let high = _mm256_srli_epi32::<16>(_mm256_or_si256(rounded, nan));
            let halves = (_mm256_castsi256_si128(high), _mm256_extracti128_si256::<1>(high));
            clipped::<bf16, 8>(to, bytemuck::cast(_mm_packus_epi32(halves.0, halves.1)))
        }
        load_u8(from: &[u8]) -> V {
            let bytes = _mm_cvtsi64_si128(i64::from_le_bytes(padded(from)));
            _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes))
        }
        store_u8(to: &mut [u8], value: V) -> () {
            let wide = _mm256_cvttps_epi32(value);
            let words = _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256::<1>(wide));
            clipped(to, _mm_cvtsi128_si64(_mm_packus_epi16(words, words)).to_le_bytes())
        }
        add(a: V, b: V) -> V { _mm256_add_ps(a, b) }
        sub(a: V, b: V) -> V { _mm256_sub_ps(a, b) }
        mul(a: V, b: V) -> V { _mm256_mul_ps(a, b) }
        div(a: V, b: V) -> V { _mm256_div_ps(a, b) }
        sqrt(a: V) -> V { _mm256_sqrt_ps(a) }
        fma(a: V, b: V, c: V) -> V { _mm256_fmadd_ps(a, b, c) }
        // Given a NaN, these instructions return their second operand.
        clamp(value: V, low: V, high: V) -> V { _mm256_min_ps(high, _mm256_max_ps(low, value)) }
        gate(value: V, low: V, high: V, grad: V) -> V {
            let below = _mm256_cmp_ps::<_CMP_LE_OQ>(value, low);
            _mm256_andnot_ps(_mm256_or_ps(below, _mm256_cmp_ps::<_CMP_GE_OQ>(value, high)), grad)
        }
        larger(best: [V; 2], next: [V; 2]) -> [V; 2] {
            let nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(next[0], next[0]);
            let wins = _mm256_or_ps(nan, _mm256_cmp_ps::<_CMP_GT_OQ>(next[0], best[0]));
            [_mm256_blendv_ps(best[0], next[0], wins), _mm256_blendv_ps(best[1], next[1], wins)]
        }
        select(test: V, a: V, b: V) -> V {
            _mm256_blendv_ps(b, a, _mm256_cmp_ps::<_CMP_NEQ_UQ>(test, _mm256_setzero_ps()))
        }
        bits_to_exponent(value: V) -> V {
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(value)))
        }
        zip(a: V, b: V) -> [V; 2] {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
        }
    }
}
