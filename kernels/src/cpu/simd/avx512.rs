//! Sixteen lanes in 32 registers, with masks for short slices.

use std::arch::x86_64::*;
use std::mem::transmute;

use half::bf16;

use super::{Dot, Pairs, Simd};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Avx512(());

impl Avx512 {
    /// # Safety
    /// [`Level::Avx512`](crate::Level) must be available.
    pub(in crate::cpu) unsafe fn new() -> Self {
        Self(())
    }
}

type V = __m512;

/// The mask of the first `len` lanes, for `len` below 16. Masked lanes touch no memory.
#[inline(always)]
fn first(len: usize) -> __mmask16 {
    (1 << len) - 1
}

impl Simd for Avx512 {
    type V = V;
    type Pairs = Bf16Dots;
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;

    fn pairs(self) -> Option<Bf16Dots> {
        crate::Level::Avx512.has_bf16().then_some(Bf16Dots(()))
    }

    intrinsic_methods! {
        "avx512f,avx512bw,avx512dq,avx512vl", _mm512_loadu_ps, _mm512_storeu_ps;

        splat(value: f32) -> V { _mm512_set1_ps(value) }
        load(from: &[f32]) -> V {
            match from.len() {
                16.. => _mm512_loadu_ps(from.as_ptr()),
                len => _mm512_maskz_loadu_ps(first(len), from.as_ptr()),
            }
        }
        store(to: &mut [f32], value: V) -> () {
            match to.len() {
                16.. => _mm512_storeu_ps(to.as_mut_ptr(), value),
                len => _mm512_mask_storeu_ps(to.as_mut_ptr(), first(len), value),
            }
        }
        load_bf16(from: &[bf16]) -> V {
            let narrow = match from.len() {
                16.. => _mm256_loadu_epi16(from.as_ptr().cast()),
                len => _mm256_maskz_loadu_epi16(first(len), from.as_ptr().cast()),
            };
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(narrow)))
        }
        store_bf16(to: &mut [bf16], value: V) -> () {
            let bits = _mm512_castps_si512(value);
            let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
            let half = _mm512_add_epi32(odd, _mm512_set1_epi32(0x7fff));
            // All bits set is a NaN, whereas rounding one could carry it into zero.
            let number = _mm512_cmp_ps_mask::<_CMP_ORD_Q>(value, value);
            let rounded = _mm512_mask_add_epi32(_mm512_set1_epi32(-1), number, bits, half);
            let narrow = _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(rounded));
            match to.len() {
                16.. => _mm256_storeu_epi16(to.as_mut_ptr().cast(), narrow),
                len => _mm256_mask_storeu_epi16(to.as_mut_ptr().cast(), first(len), narrow),
            }
        }
        load_u8(from: &[u8]) -> V {
            let bytes = match from.len() {
                16.. => _mm_loadu_epi8(from.as_ptr().cast()),
                len => _mm_maskz_loadu_epi8(first(len), from.as_ptr().cast()),
            };
            _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes))
        }
        store_u8(to: &mut [u8], value: V) -> () {
            let bytes = _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(value));
            match to.len() {
                16.. => _mm_storeu_epi8(to.as_mut_ptr().cast(), bytes),
                len => _mm_mask_storeu_epi8(to.as_mut_ptr().cast(), first(len), bytes),
            }
        }
        add(a: V, b: V) -> V { _mm512_add_ps(a, b) }
        sub(a: V, b: V) -> V { _mm512_sub_ps(a, b) }
        mul(a: V, b: V) -> V { _mm512_mul_ps(a, b) }
        div(a: V, b: V) -> V { _mm512_div_ps(a, b) }
        sqrt(a: V) -> V { _mm512_sqrt_ps(a) }
        fma(a: V, b: V, c: V) -> V { _mm512_fmadd_ps(a, b, c) }
        // Given a NaN, these instructions return their second operand.
        clamp(value: V, low: V, high: V) -> V { _mm512_min_ps(high, _mm512_max_ps(low, value)) }
        gate(value: V, low: V, high: V, grad: V) -> V {
            let above = _mm512_cmp_ps_mask::<_CMP_NLE_UQ>(value, low);
            _mm512_maskz_mov_ps(_mm512_mask_cmp_ps_mask::<_CMP_NGE_UQ>(above, value, high), grad)
        }
        larger(best: [V; 2], next: [V; 2]) -> [V; 2] {
            let wins = _mm512_cmp_ps_mask::<_CMP_GT_OQ>(next[0], best[0])
                | _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(next[0], next[0]);
            [_mm512_mask_mov_ps(best[0], wins, next[0]), _mm512_mask_mov_ps(best[1], wins, next[1])]
        }
        select(test: V, a: V, b: V) -> V {
            _mm512_mask_mov_ps(b, _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(test, _mm512_setzero_ps()), a)
        }
        bits_to_exponent(value: V) -> V {
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(value)))
        }
        zip(a: V, b: V) -> [V; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]
        }
    }
}

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Bf16Dots(());

impl Dot<Avx512> for Bf16Dots {
    #[inline(always)]
    fn enter<R>(self, _: Avx512, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
        fn with_features<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` and the level prove that the processor has the features.
        unsafe { with_features(body) }
    }

    #[inline(always)]
    fn dot(self, _: Avx512, a: V, b: V, sum: V) -> V {
        // SAFETY: `self` proves the feature, and the vector types differ only in name.
        unsafe { _mm512_dpbf16_ps(sum, transmute::<V, __m512bh>(a), transmute::<V, __m512bh>(b)) }
    }
}

impl Pairs<Avx512> for Bf16Dots {
    #[inline(always)]
    fn beside(self, a: V, b: V) -> V {
        let order: [i16; 32] = std::array::from_fn(|i| (i / 2 + i % 2 * 16) as i16);
        // SAFETY: `self` proves the features, and `order` is one vector long.
        unsafe {
            let words = _mm512_castps_si512(self.in_turn(a, b));
            _mm512_castsi512_ps(_mm512_permutexvar_epi16(_mm512_loadu_epi16(order.as_ptr()), words))
        }
    }

    #[inline(always)]
    fn in_turn(self, a: V, b: V) -> V {
        // SAFETY: `self` proves the feature, and the vector types differ only in name.
        unsafe { transmute::<__m512bh, V>(_mm512_cvtne2ps_pbh(b, a)) }
    }
}
