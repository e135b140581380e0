use railkit_kernels::ops::{Algorithm, LossScaler, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{Buffer, DType, Device, Place, Span, SpanMut};

use crate::{assert_close, coarse, download, gpu};

/// Around the chunk of 8192 elements and the vector of 4, with empty tensors at both ends.
const LENGTHS: [usize; 9] = [0, 1, 7, 8192, 0, 8193, 20_003, 40, 0];
const UNALIGNED: usize = 5;
const ABSENT: usize = 2;
const STATISTIC: usize = 7;
const AMSGRAD: [usize; 2] = [UNALIGNED, 6];

const ALGORITHMS: [Algorithm; 6] = [
    Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 },
    Algorithm::Adam { betas: [0.0, 0.99], eps: 1e-3 },
    Algorithm::Sgd { momentum: 0.0, dampening: 0.0, nesterov: false },
    Algorithm::Sgd { momentum: 0.9, dampening: 0.0, nesterov: false },
    Algorithm::Sgd { momentum: 0.9, dampening: 0.3, nesterov: false },
    Algorithm::Sgd { momentum: 0.8, dampening: 0.0, nesterov: true },
];

/// All state after each of five steps, of which the third meets an infinite gradient.
fn trajectory(device: &Device, algorithm: Algorithm, max_norm: Option<f32>) -> Vec<Vec<f32>> {
    let size = |index: usize| LENGTHS[index] + usize::from(index == UNALIGNED);
    let tensor = |index: usize| {
        let value = device.upload(&coarse(index as u64, size(index))).unwrap();
        let [first, second, max_second, spare] =
            [size(index); 4].map(|len| device.zeros(DType::F32, len).unwrap());
        [value, first, second, max_second, spare]
    };
    let mut state: Vec<[Buffer; 5]> = (0..LENGTHS.len()).map(tensor).collect();
    let mut steps = device.zeros(DType::F32, LENGTHS.len()).unwrap();
    let mut status = device.upload(&UpdateStatus::new(8.0).to_array()).unwrap();
    let mut history = Vec::new();
    for step in 0..5 {
        let mut gradients: Vec<_> = LENGTHS.iter().map(|&len| coarse(100 + step, len)).collect();
        gradients[6][20_002] = if step == 2 { f32::INFINITY } else { 0.5 };
        let gradients: Vec<_> = gradients.iter().map(|all| device.upload(all).unwrap()).collect();
        let present = std::array::from_fn::<_, 9, _>(|i| f32::from(i != ABSENT || step > 0));
        let present = device.upload(&present).unwrap();
        device.copy(&coarse(step, LENGTHS[STATISTIC])[..], &mut state[STATISTIC][0]).unwrap();

        let tensors =
            state.iter_mut().zip(&gradients).enumerate().map(|(index, (own, gradient))| {
                let skip = usize::from(index == UNALIGNED);
                let [value, first, second, max_second, spare] =
                    own.each_mut().map(|buffer| buffer.span_mut().split_at(skip).unwrap().1);
                let rule = UpdateRule::new(algorithm, 0.01 * (1 + index) as f64, 0.1);
                let mut tensor = UpdateTensor::new(value, rule);
                tensor.average = (index != 3).then_some(spare);
                if index == STATISTIC {
                    tensor.backup = Some(first);
                } else {
                    tensor.gradient = Some(gradient.span());
                    tensor.first_moment = (algorithm.moments() > 0).then_some(first);
                    tensor.second_moment = (algorithm.moments() > 1).then_some(second);
                    tensor.max_second_moment = AMSGRAD.contains(&index).then_some(max_second);
                }
                tensor
            });
        let mut update = Update::new(tensors.collect(), &mut steps, &mut status);
        (update.max_norm, update.gradient_factor, update.average_decay) = (max_norm, 0.5, 0.9);
        update.present = Some(present.span());
        let scaler = LossScaler { growth_factor: 2.0, backoff_factor: 0.25, growth_interval: 2 };
        update.scaler = max_norm.map(|_| scaler);
        device.run(update).unwrap();
        history.extend(state.iter().flatten().chain([&steps]).map(|all| download(device, all)));
        history.extend(download(device, &status).into_iter().map(|field| vec![field]));
    }
    history
}

#[test]
#[ignore = "needs a GPU"]
fn every_algorithm_follows_the_reference_and_repeats_its_bits() {
    let device = gpu();
    for (algorithm, max_norm) in ALGORITHMS.into_iter().zip([Some(1.0), None].into_iter().cycle()) {
        let expected = trajectory(&Device::reference(), algorithm, max_norm);
        let actual = trajectory(&device, algorithm, max_norm);
        for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            assert_close(&format!("{algorithm:?}, result {index}"), actual, expected, 1e-5);
        }
        assert!(trajectory(&device, algorithm, max_norm) == actual);
    }
}

#[test]
#[ignore = "needs a GPU"]
#[allow(unsafe_code, reason = "that is how another framework lends its memory")]
fn it_works_on_another_frameworks_pointers_and_stream() {
    // SAFETY: null is the default stream.
    let open = || unsafe { Device::cuda_on_stream(0, std::ptr::null_mut()) }.unwrap();
    let (theirs, ours) = (open(), open());
    let [weights, gradient] = [[1.0f32, 2.0], [4.0, -8.0]].map(|all| theirs.upload(&all).unwrap());
    let [at, gradient_at] = [&weights, &gradient].map(|buffer| buffer.span().address());
    // SAFETY: the buffers outlive the update, and are next used on the same stream.
    let (value, gradient) = unsafe {
        let value = SpanMut::from_raw(at, 2, DType::F32, Place::Cuda(0));
        (value, Span::from_raw(gradient_at, 2, DType::F32, Place::Cuda(0)))
    };
    let mut tensor = UpdateTensor::new(value, UpdateRule::new(ALGORITHMS[2], 0.25, 0.0));
    tensor.gradient = Some(gradient);
    let mut steps = ours.zeros(DType::F32, 1).unwrap();
    let mut status = ours.upload(&UpdateStatus::new(1.0).to_array()).unwrap();
    ours.run(Update::new(vec![tensor], &mut steps, &mut status)).unwrap();
    assert_eq!(download(&theirs, &weights), [0.0, 4.0]);
}
