//! What all cores together can do at best.

use std::hint::black_box;
use std::time::Instant;

/// The best rate of several runs in which each core does `amount` of work on its own state.
fn best_rate<T: Send>(amount: usize, state: impl Fn() -> T, work: impl Fn(&mut T) + Sync) -> f64 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut states: Vec<_> = (0..cores).map(|_| state()).collect();
    let rate = |_| {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for state in &mut states {
                scope.spawn(|| work(state));
            }
        });
        (amount * cores) as f64 / start.elapsed().as_secs_f64()
    };
    (0..7).map(rate).fold(0.0, f64::max)
}

/// Bytes read plus bytes written per second, by an update in place that no cache holds.
pub fn bandwidth() -> f64 {
    let len = (128 << 20) / std::thread::available_parallelism().map_or(1, usize::from);
    best_rate(8 * len, || vec![1.0f32; len], |values| values.iter_mut().for_each(|x| *x += 1.0))
}

const ROUNDS: usize = 4_000_000;

/// Twelve independent chains of vectors hide the latency of two FMA units.
#[inline(always)]
fn chains<const FLOATS: usize>() {
    let (mut sums, factor) = (black_box([1.0f32; FLOATS]), black_box(0.5f32));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
}

/// Floating-point operations per second, with the widest vectors that the processor has.
#[allow(unsafe_code, reason = "instruction sets are chosen at run time")]
pub fn fma_peak() -> f64 {
    let measure = |floats: usize, work: fn()| best_rate(2 * floats * ROUNDS, || (), |()| work());
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn avx512() {
            chains::<192>();
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2() {
            chains::<96>();
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the feature was just detected.
            return measure(192, || unsafe { avx512() });
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the features were just detected.
            return measure(96, || unsafe { avx2() });
        }
    }
    measure(64, chains::<64>)
}
