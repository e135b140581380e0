//! What is particular to the CUDA backend. The ignored tests need a GPU: `cargo xtask emulate` runs
//! them on an emulated one, and `cargo xtask gpu-check` packs them for a real one.

mod cudnn;
mod layouts;
mod nccl;
mod not_numbers;
mod runtime;
mod update;

use railkit_kernels::ops::Convert;
use railkit_kernels::{Buffer, Cudnn, DType, Device, bf16};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn gpu() -> Device {
    Device::cuda(0).unwrap()
}

/// Multiples of 1/8 in [-1, 1]. Short sums of their products are exact, in any order.
fn coarse(seed: u64, len: usize) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-8..=8) as f32 / 8.0).collect()
}

fn upload(device: &Device, dtype: DType, values: &[f32]) -> Buffer {
    match dtype {
        DType::Bf16 => device.upload(&Vec::from_iter(values.iter().copied().map(bf16::from_f32))),
        _ => device.upload(values),
    }
    .unwrap()
}

fn download(device: &Device, buffer: &Buffer) -> Vec<f32> {
    match buffer.dtype() {
        DType::Bf16 => {
            device.download::<bf16>(buffer).unwrap().into_iter().map(f32::from).collect()
        }
        _ => device.download(buffer).unwrap(),
    }
}

fn add(device: &Device, input: &Buffer, output: &mut Buffer) {
    device
        .run(Convert { input: input.span(), output: output.span_mut(), accumulate: true })
        .unwrap();
}

/// Each error is at most `tolerance` times the largest expected value.
#[track_caller]
fn assert_close(what: &str, actual: &[f32], expected: &[f32], tolerance: f32) {
    let largest = expected.iter().fold(0.0f32, |most, value| most.max(value.abs()));
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let is_same = actual == expected || actual.is_nan() && expected.is_nan();
        let agrees = is_same || (actual - expected).abs() <= tolerance * largest;
        assert!(agrees, "{what}[{at}] is {actual}, not {expected}");
    }
}

#[test]
fn a_missing_gpu_is_an_error_that_says_so() {
    let error = Device::cuda(Device::cuda_count().unwrap_or(0)).unwrap_err().to_string();
    assert!(error.starts_with("CUDA: ") && error.contains("driver"), "{error}");
}

#[test]
fn a_cpu_has_no_use_for_cudnn() {
    assert_eq!(Device::reference().use_cudnn("unused".as_ref()).unwrap(), Cudnn::Unwanted);
}
