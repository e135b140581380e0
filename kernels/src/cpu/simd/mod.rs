//! One vector interface over AVX-512, AVX2, NEON and plain arrays.
//!
//! A value of a [`Simd`] type proves that the processor has its instructions. Code is compiled for
//! them only inside [`Simd::enter`], so everything that it calls must be `#[inline(always)]`,
//! closures included; [`vectorised!`] writes that out.

/// Defines the methods of a level from its target features and intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsic_methods {
    (
        $features:literal, $read:ident, $write:ident;
        $($name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*
    ) => {
        #[inline(always)]
        fn enter<R>(self, body: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            fn with_features<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: `self` proves that the processor has the features.
            unsafe { with_features(body) }
        }

        #[inline(always)]
        unsafe fn read(self, from: *const f32) -> V {
            // SAFETY: `self` proves the features, and the caller guarantees the memory.
            unsafe { $read(from) }
        }

        #[inline(always)]
        unsafe fn write(self, to: *mut f32, value: V) {
            // SAFETY: `self` proves the features, and the caller guarantees the memory.
            unsafe { $write(to, value) }
        }

        $(
            #[inline(always)]
            #[allow(unused_unsafe, reason = "a few bodies need no intrinsic")]
            fn $name(self, $($argument: $type),*) -> $result {
                // SAFETY: `self` proves the features; bodies access memory only within their slices.
                unsafe { $body }
            }
        )*
    };
}

/// Evaluates `$body` with `$simd` bound to the [`Simd`] value of `$cpu`'s level.
macro_rules! with_simd {
    ($cpu:expr, |$simd:ident| $body:expr) => {
        match $cpu.level {
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx512 => {
                // SAFETY: `Cpu::new` has checked that the level is available.
                let $simd = unsafe { $crate::cpu::simd::avx512::Avx512::new() };
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx2 => {
                // SAFETY: `Cpu::new` has checked that the level is available.
                let $simd = unsafe { $crate::cpu::simd::avx2::Avx2::new() };
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::Level::Neon => {
                // SAFETY: `Cpu::new` has checked that the level is available.
                let $simd = unsafe { $crate::cpu::simd::neon::Neon::new() };
                $body
            }
            _ => {
                let $simd = $crate::cpu::simd::portable::Portable;
                $body
            }
        }
    };
}

/// Evaluates `$body` with `$float` naming the Rust type of `$dtype`.
macro_rules! with_float {
    ($dtype:expr, |$float:ident| $body:expr) => {
        if $dtype == $crate::DType::Bf16 {
            type $float = half::bf16;
            $body
        } else {
            type $float = f32;
            $body
        }
    };
}

/// Compiles a block for the instructions of `$simd`. Plain loops in it are vectorised for them too.
/// With `move`, the loops hold their variables in registers rather than behind references.
macro_rules! vectorised {
    ($simd:expr, move $body:block) => {
        $simd.enter(
            #[inline(always)]
            move || {
                $crate::cpu::simd::align_stack();
                $body
            },
        )
    };
    ($simd:expr, $body:expr) => {
        $simd.enter(
            #[inline(always)]
            || {
                $crate::cpu::simd::align_stack();
                $body
            },
        )
    };
}

/// Runs `$body` with `$i` at the start of each vector of `$len` elements. The last, short one has
/// its own copy of the body, so that the compiler drops the length checks from the loop.
macro_rules! for_vectors {
    ($simd:ty, $len:expr, |$i:ident| $body:block) => {{
        let len: usize = $len;
        let mut $i = 0;
        while $i < len && len - $i >= <$simd>::LANES {
            $body;
            $i += <$simd>::LANES;
        }
        if $i < len $body
    }};
}

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(super) mod neon;
mod pairs;
pub(super) mod portable;

use half::bf16;
pub(super) use pairs::{Dot, Pairs, Singles};

/// The most lanes of any level. Scratch rows are padded to a multiple of it.
pub(super) const MAX_LANES: usize = 16;

/// Makes the calling function align its frame to a cache line. The compiler otherwise spills vectors
/// at any multiple of 16 bytes, and where they straddle lines, a kernel loses up to a third.
#[inline(always)]
pub(super) fn align_stack() {
    #[repr(align(64))]
    struct Line(#[allow(dead_code, reason = "it only takes room")] u8);
    std::hint::black_box(&std::mem::MaybeUninit::<Line>::uninit());
}

pub(super) trait Simd: Copy + Send + Sync {
    /// `LANES` floats.
    type V: Copy;
    type Pairs: Pairs<Self>;
    const LANES: usize;
    /// Vectors per row of the matrix product's tile: as many as the registers hold.
    const TILE_VECTORS: usize;

    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    /// The bf16 dot products, if the processor has them.
    fn pairs(self) -> Option<Self::Pairs> {
        None
    }

    fn splat(self, value: f32) -> Self::V;
    /// # Safety
    /// `from` must be readable for `LANES` floats.
    unsafe fn read(self, from: *const f32) -> Self::V;
    /// # Safety
    /// `to` must be writable for `LANES` floats.
    unsafe fn write(self, to: *mut f32, value: Self::V);
    /// Loads the first `LANES` elements, or all of a shorter slice and then zeros.
    fn load(self, from: &[f32]) -> Self::V;
    /// Stores as many lanes as `to` has room for.
    fn store(self, to: &mut [f32], value: Self::V);
    fn load_bf16(self, from: &[bf16]) -> Self::V;
    /// Rounds to nearest, ties to even.
    fn store_bf16(self, to: &mut [bf16], value: Self::V);
    fn load_u8(self, from: &[u8]) -> Self::V;
    /// For whole numbers that fit a byte.
    fn store_u8(self, to: &mut [u8], value: Self::V);

    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;
    fn sqrt(self, a: Self::V) -> Self::V;
    /// `a * b + c`.
    fn fma(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// NaN stays NaN.
    fn clamp(self, value: Self::V, low: Self::V, high: Self::V) -> Self::V;
    /// `grad`, but zero where `value <= low` or `value >= high`.
    fn gate(self, value: Self::V, low: Self::V, high: Self::V, grad: Self::V) -> Self::V;
    /// Of two pairs of a value and a tag, `next` if its value is larger or NaN, else `best`.
    fn larger(self, best: [Self::V; 2], next: [Self::V; 2]) -> [Self::V; 2];
    /// `a` where `test` is not zero, else `b`.
    fn select(self, test: Self::V, a: Self::V, b: Self::V) -> Self::V;
    /// The float whose exponent is the lowest eight bits of `value`, and whose mantissa is empty.
    fn bits_to_exponent(self, value: Self::V) -> Self::V;
    /// Interleaves the lanes: `a0 b0 a1 b1 ...` over two vectors.
    fn zip(self, a: Self::V, b: Self::V) -> [Self::V; 2];

    /// The whole vector at `at`.
    #[inline(always)]
    fn get(self, from: &[f32], at: usize) -> Self::V {
        // SAFETY: the slice has exactly `LANES` elements.
        unsafe { self.read(from[at..at + Self::LANES].as_ptr()) }
    }

    /// Overwrites the whole vector at `at`.
    #[inline(always)]
    fn put(self, to: &mut [f32], at: usize, value: Self::V) {
        // SAFETY: the slice has exactly `LANES` elements.
        unsafe { self.write(to[at..at + Self::LANES].as_mut_ptr(), value) }
    }
}

/// A type that activations are stored in.
pub(super) trait Float: crate::Element {
    fn load<S: Simd>(simd: S, from: &[Self]) -> S::V;
    fn store<S: Simd>(simd: S, to: &mut [Self], value: S::V);
}

impl Float for f32 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, from: &[Self]) -> S::V {
        simd.load(from)
    }

    #[inline(always)]
    fn store<S: Simd>(simd: S, to: &mut [Self], value: S::V) {
        simd.store(to, value);
    }
}

impl Float for bf16 {
    #[inline(always)]
    fn load<S: Simd>(simd: S, from: &[Self]) -> S::V {
        simd.load_bf16(from)
    }

    #[inline(always)]
    fn store<S: Simd>(simd: S, to: &mut [Self], value: S::V) {
        simd.store_bf16(to, value);
    }
}

/// The first `N` elements, or all of a shorter slice and then zeros.
#[inline(always)]
fn padded<T: Copy + Default, const N: usize>(from: &[T]) -> [T; N] {
    #[cold]
    fn short<T: Copy + Default, const N: usize>(from: &[T]) -> [T; N] {
        std::array::from_fn(|i| from.get(i).copied().unwrap_or_default())
    }
    match from.first_chunk() {
        Some(whole) => *whole,
        None => short(from),
    }
}

/// Copies as many of `values` as `to` has room for.
#[inline(always)]
fn clipped<T: Copy, const N: usize>(to: &mut [T], values: [T; N]) {
    #[cold]
    fn short<T: Copy, const N: usize>(to: &mut [T], values: [T; N]) {
        to.copy_from_slice(&values[..to.len()]);
    }
    match to.first_chunk_mut() {
        Some(whole) => *whole = values,
        None => short(to, values),
    }
}
