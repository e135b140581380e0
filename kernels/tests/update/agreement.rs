//! Awkward sizes, the bits across threads and levels, and the cases that PyTorch's runs leave out.

use railkit_kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{Device, Level};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Tensor, assert_close, devices};

const ADAMW: Algorithm = Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 };
const ALGORITHMS: [Algorithm; 4] = [
    ADAMW,
    Algorithm::Adam { betas: [0.5, 0.9], eps: 1e-3 },
    Algorithm::Sgd { momentum: 0.0, dampening: 0.0, nesterov: false },
    Algorithm::Sgd { momentum: 0.9, dampening: 0.0, nesterov: true },
];

fn three_steps(
    device: &Device,
    (algorithm, amsgrad): (Algorithm, bool),
) -> (Vec<Tensor>, [f32; 4]) {
    let sizes = [0, 1, 7, 17, 63, 65, 32_768, 70_001];
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let mut random = |len| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
    let mut tensors = sizes.map(|len| Tensor::new(random(len)).amsgrad(amsgrad));
    let (mut steps, mut status) = (sizes.map(|_| 0.0f32), UpdateStatus::new(4.0).to_array());
    let rule = UpdateRule::new(algorithm, 0.01, 0.1);
    for _ in 0..3 {
        let gradients = sizes.map(&mut random);
        let lent = tensors.iter_mut().zip(&gradients).map(|(t, g)| t.lend(rule, Some(g)));
        let mut update = Update::new(lent.collect(), &mut steps[..], &mut status[..]);
        (update.max_norm, update.average_decay, update.gradient_factor) = (Some(9.0), 0.7, 0.3);
        device.run(update).unwrap();
    }
    (tensors.into(), status)
}

#[test]
fn tuned_code_agrees_with_the_reference_and_has_the_same_bits_everywhere() {
    for algorithm in ALGORITHMS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (expected, expected_status) = three_steps(&Device::reference(), algorithm);
        let first = three_steps(&Device::cpu_at(Level::Portable, 1).unwrap(), algorithm);
        assert_close(&first.1, &expected_status, "status");
        for (actual, expected) in first.0.iter().zip(&expected) {
            assert_close(&actual.value, &expected.value, "value");
            assert_close(&actual.first, &expected.first, "first");
            assert_close(&actual.second, &expected.second, "second");
            if let Some((actual, expected)) =
                actual.max_second.as_ref().zip(expected.max_second.as_ref())
            {
                assert_close(actual, expected, "max_second");
            }
            assert_close(&actual.average, &expected.average, "average");
        }
        for level in Level::available() {
            let other = three_steps(&Device::cpu_at(level, 3).unwrap(), algorithm);
            assert!(other == first, "{algorithm:?} differs on {level}");
        }
    }
}

#[test]
fn a_skipped_step_changes_nothing_and_puts_statistics_back() {
    let rule = UpdateRule::new(ADAMW, 0.1, 0.1);
    for (device, poison) in devices().flat_map(|d| [f32::NAN, 1e30].map(|p| (d.clone(), p))) {
        let mut weights = Tensor::new(vec![1.0; 100]);
        let (mut steps, mut status) = ([0.0f32; 2], UpdateStatus::new(1.0).to_array());
        let mut backup = [0.0f32];
        let mut step = |weights: &mut Tensor, gradient: &[f32], mean: f32| {
            let mut mean = [mean];
            let mut statistic = UpdateTensor::new(&mut mean[..], rule);
            statistic.backup = Some((&mut backup[..]).into());
            let tensors = vec![weights.lend(rule, Some(gradient)), statistic];
            device.run(Update::new(tensors, &mut steps[..], &mut status[..])).unwrap();
            mean[0]
        };
        let mut gradient = [0.5; 100];
        assert_eq!(step(&mut weights, &gradient, 3.0), 3.0);
        let before = weights.clone();
        gradient[99] = poison;
        assert_eq!(step(&mut weights, &gradient, f32::NAN), 3.0);
        assert_eq!((weights, steps), (before, [1.0, 0.0]));
        assert!(UpdateStatus::from_array(status).skipped);
    }
}

#[test]
fn a_gradient_marked_absent_is_neither_measured_nor_applied() {
    let rule = UpdateRule::new(ADAMW, 0.1, 0.1);
    for device in devices() {
        let (mut a, mut b) = (Tensor::new(vec![1.0]), Tensor::new(vec![1.0]));
        let (mut steps, mut status) = ([0.0f32; 2], UpdateStatus::new(1.0).to_array());
        let tensors = vec![a.lend(rule, Some(&[f32::NAN])), b.lend(rule, Some(&[2.0]))];
        let mut update = Update::new(tensors, &mut steps[..], &mut status[..]);
        update.present = Some([0.0f32, 2.0][..].into());
        device.run(update).unwrap();
        assert_eq!((a, steps), (Tensor::new(vec![1.0]), [0.0, 1.0]));
        assert_eq!(UpdateStatus::from_array(status).gradient_norm, 2.0);
    }
}

#[test]
fn a_decaying_moment_reaches_zero() {
    for device in devices() {
        let mut tensor = Tensor::new(vec![1.0]);
        tensor.first = vec![f32::MIN_POSITIVE];
        let (mut steps, mut status) = ([5.0f32], UpdateStatus::new(1.0).to_array());
        let lent = tensor.lend(UpdateRule::new(ADAMW, 0.1, 0.0), Some(&[0.0]));
        device.run(Update::new(vec![lent], &mut steps[..], &mut status[..])).unwrap();
        assert_eq!(tensor.first, [0.0]);
    }
}

#[test]
fn missing_moments_and_short_gradients_are_refused() {
    for (gradient, cause) in [(&[0.0f32; 2][..], "lacks a moment"), (&[0.0], "has 1 elements")] {
        let (mut value, mut steps) = ([0.0f32; 2], [0.0f32]);
        let mut status = UpdateStatus::new(1.0).to_array();
        let mut tensor = UpdateTensor::new(&mut value[..], UpdateRule::new(ADAMW, 0.1, 0.0));
        tensor.gradient = Some(gradient.into());
        let update = Update::new(vec![tensor], &mut steps[..], &mut status[..]);
        let error = Device::cpu(1).unwrap().run(update).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
