//! Clip + AdamW + EMA on ResNet-50's 161 separate tensors.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use railkit_kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{Buffer, DType, Device};

/// The gradient is read twice; value, moments and average are read and written.
const PASSES_OVER_A_TENSOR: u64 = 10;

fn resnet50_sizes() -> Vec<usize> {
    let mut sizes = Vec::new();
    let mut convolution = |inputs: usize, outputs: usize, kernel: usize| {
        sizes.extend([inputs * outputs * kernel * kernel, outputs, outputs]);
    };
    convolution(3, 64, 7);
    let mut channels = 64;
    for (width, blocks) in [(64, 3), (128, 4), (256, 6), (512, 3)] {
        for block in 0..blocks {
            convolution(channels, width, 1);
            convolution(width, width, 3);
            convolution(width, 4 * width, 1);
            if block == 0 {
                convolution(channels, 4 * width, 1);
            }
            channels = 4 * width;
        }
    }
    sizes.extend([channels * 1000, 1000]);
    sizes
}

fn update(criterion: &mut Criterion) {
    let device = Device::cpu(0).unwrap();
    let sizes = resnet50_sizes();
    let elements: usize = sizes.iter().sum();
    assert_eq!((sizes.len(), elements), (161, 25_557_032));
    let filled = |len: usize| {
        let values: Vec<f32> = (0..len).map(|i| (i % 997) as f32 * 1e-4 + 1e-3).collect();
        device.upload(&values).unwrap()
    };
    let mut tensors: Vec<[Buffer; 5]> = sizes.iter().map(|&n| [n; 5].map(filled)).collect();
    let mut steps = device.zeros(DType::F32, sizes.len()).unwrap();
    let mut status = device.upload(&UpdateStatus::new(1.0).to_array()).unwrap();
    let rule = UpdateRule::new(Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 }, 1e-4, 0.05);

    let mut group = criterion.benchmark_group("update");
    group.throughput(Throughput::Bytes(PASSES_OVER_A_TENSOR * 4 * elements as u64));
    group.bench_function("resnet50", |bencher| {
        bencher.iter(|| {
            let lent = tensors.iter_mut().map(|[value, gradient, first, second, average]| {
                let mut tensor = UpdateTensor::new(value, rule);
                tensor.gradient = Some(gradient.span());
                tensor.first_moment = Some(first.span_mut());
                tensor.second_moment = Some(second.span_mut());
                tensor.average = Some(average.span_mut());
                tensor
            });
            let mut update = Update::new(lent.collect(), &mut steps, &mut status);
            (update.max_norm, update.average_decay) = (Some(0.1), 0.9999);
            device.run(update).unwrap();
        });
    });
}

criterion_group!(benches, update);
criterion_main!(benches);
