//! Eight lanes as an array, for any processor.

use std::array::from_fn;

use half::bf16;

use super::{Dot, Pairs, Simd, clipped, padded};

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Portable;

type V = [f32; 8];

/// Defines methods that work lane by lane.
macro_rules! lanewise {
    ($($name:ident($($argument:ident),*) => $lane:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: V),*) -> V {
            let mut result = [0.0; 8];
            for (i, lane) in result.iter_mut().enumerate() {
                $(let $argument = $argument[i];)*
                *lane = $lane;
            }
            result
        }
    )*};
}

impl Simd for Portable {
    type V = V;
    type Pairs = SoftwareDots;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 1;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    fn pairs(self) -> Option<SoftwareDots> {
        Some(SoftwareDots)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> V {
        [value; 8]
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> V {
        // SAFETY: the caller guarantees eight floats.
        unsafe { from.cast::<V>().read() }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, value: V) {
        // SAFETY: the caller guarantees eight floats.
        unsafe { to.cast::<V>().write(value) }
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> V {
        padded(from)
    }

    #[inline(always)]
    fn store(self, to: &mut [f32], value: V) {
        clipped(to, value);
    }

    #[inline(always)]
    fn load_bf16(self, from: &[bf16]) -> V {
        padded(from).map(|value: bf16| f32::from_bits(u32::from(value.to_bits()) << 16))
    }

    #[inline(always)]
    fn store_bf16(self, to: &mut [bf16], value: V) {
        clipped(to, value.map(bf16::from_f32));
    }

    #[inline(always)]
    fn load_u8(self, from: &[u8]) -> V {
        padded(from).map(f32::from)
    }

    #[inline(always)]
    fn store_u8(self, to: &mut [u8], value: V) {
        clipped(to, value.map(|value| value as u8));
    }

    #[inline(always)]
    fn larger(self, best: [V; 2], next: [V; 2]) -> [V; 2] {
        let wins = |i: usize| (next[0][i] > best[0][i]) | next[0][i].is_nan();
        from_fn(|part| from_fn(|i| if wins(i) { next[part][i] } else { best[part][i] }))
    }

    lanewise! {
        add(a, b) => a + b;
        sub(a, b) => a - b;
        mul(a, b) => a * b;
        div(a, b) => a / b;
        sqrt(a) => a.sqrt();
        select(test, a, b) => if test != 0.0 { a } else { b };
        bits_to_exponent(value) => f32::from_bits(value.to_bits() << 23);
        // Without the instruction, `mul_add` is a slow library call.
        fma(a, b, c) => a * b + c;
        clamp(value, low, high) => if value < low { low } else if value > high { high } else { value };
        gate(value, low, high, grad) => if (value <= low) | (value >= high) { 0.0 } else { grad };
    }

    #[inline(always)]
    fn zip(self, a: V, b: V) -> [V; 2] {
        [from_fn(|i| [a, b][i % 2][i / 2]), from_fn(|i| [a, b][i % 2][4 + i / 2])]
    }
}

/// The bf16 dot products without their instructions, so that any processor tests the code that uses
/// them. They gain no speed.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct SoftwareDots;

fn word(first: f32, second: f32) -> f32 {
    let [low, high] = [first, second].map(|value| u32::from(bf16::from_f32(value).to_bits()));
    f32::from_bits(high << 16 | low)
}

impl Dot<Portable> for SoftwareDots {
    #[inline(always)]
    fn enter<R>(self, simd: Portable, body: impl FnOnce() -> R) -> R {
        simd.enter(body)
    }

    #[inline(always)]
    fn dot(self, simd: Portable, a: V, b: V, sum: V) -> V {
        let first = |words: V| words.map(|word| f32::from_bits(word.to_bits() << 16));
        let second = |words: V| words.map(|word| f32::from_bits(word.to_bits() & 0xffff_0000));
        simd.fma(first(a), first(b), simd.fma(second(a), second(b), sum))
    }
}

impl Pairs<Portable> for SoftwareDots {
    fn beside(self, a: V, b: V) -> V {
        from_fn(|i| word(a[i], b[i]))
    }

    fn in_turn(self, a: V, b: V) -> V {
        from_fn(|i| word([a, b][i / 4][2 * i % 8], [a, b][i / 4][2 * i % 8 + 1]))
    }
}
