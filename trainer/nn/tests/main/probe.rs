//! Runs a network under a fixed linear loss, with everything on the host.

use railkit_kernels::ops::{Convert, Dims};
use railkit_kernels::{Device, Span};
use railkit_nn::graph::Role;
use railkit_nn::{Input, Mode, Network, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const DIMS: Dims = Dims::new(2, 7, 6, 3);

pub fn noise(seed: u64, len: usize) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// A network whose norms have left their special first values.
pub fn network(
    device: &Device,
    definition: impl Fn(&Tensor) -> Vec<Tensor> + Send + 'static,
) -> Network {
    let mut network = Network::new(device, DIMS, 0, definition).unwrap();
    for (seed, parameter) in (0..).zip(network.lend().unwrap()) {
        if parameter.declaration.shape.len() == 1 {
            let values = parameter.values.host::<f32>().unwrap();
            noise(seed, values.len())
                .iter()
                .zip(values)
                .for_each(|(noise, value)| *value += 0.4 * noise);
        }
    }
    network
}

pub fn floats(span: Span) -> Vec<f32> {
    let mut values = vec![0.0_f32; span.len()];
    let output = (&mut values[..]).into();
    Device::reference().run(Convert { input: span, output, accumulate: false }).unwrap();
    values
}

/// The first output for noise of `dims`.
pub fn output(network: &mut Network, dims: Dims, mode: Mode) -> Vec<f32> {
    let images = noise(100, dims.elements());
    let pass = network.forward(dims, Input::Values(images[..].into()), mode).unwrap();
    floats(pass.outputs().1[0].values)
}

/// The first output's product with fixed noise.
pub fn loss(network: &mut Network) -> f64 {
    let output = output(network, DIMS, Mode::Training);
    output.iter().zip(noise(101, output.len())).map(|(&a, b)| f64::from(a) * f64::from(b)).sum()
}

/// A training pass, in which `seed` gives the first output's gradient and the others' are zero.
/// Returns the gradients as they were announced.
pub fn backward(
    network: &mut Network,
    (dims, images): (Dims, &[f32]),
    (mode, accumulate): (Mode, bool),
    seed: impl Fn(usize) -> Vec<f32>,
) -> Vec<(usize, Vec<f32>)> {
    let mut pass = network.forward(dims, Input::Values(images.into()), mode).unwrap();
    let (runner, outputs) = pass.seed().unwrap();
    for (index, output) in outputs.into_iter().enumerate() {
        let values =
            if index == 0 { seed(output.values.len()) } else { vec![0.0; output.values.len()] };
        let operation =
            Convert { input: values[..].into(), output: output.gradient, accumulate: false };
        runner.device().run(operation).unwrap();
    }
    let mut announced = Vec::new();
    let mut ready = |index, gradient: Span| {
        announced.push((index, floats(gradient)));
        Ok(())
    };
    pass.backward(accumulate, &mut ready).unwrap();
    announced
}

/// The gradients of [`loss`] by tensor index. Each must have been announced once, and complete.
pub fn gradients(network: &mut Network, dims: Dims, accumulate: bool) -> Vec<(usize, Vec<f32>)> {
    let images = noise(100, dims.elements());
    let mut announced =
        backward(network, (dims, &images), (Mode::Training, accumulate), |len| noise(101, len));
    announced.sort_by_key(|(index, _)| *index);
    let parameters = network.lend().unwrap();
    assert!(
        parameters.iter().all(|parameter| parameter.gradient.is_some()
            == (parameter.declaration.role == Role::Trained))
    );
    let lent = parameters
        .iter()
        .enumerate()
        .filter_map(|(index, parameter)| Some((index, floats(parameter.gradient?))));
    assert_eq!(announced, lent.collect::<Vec<_>>());
    announced
}

/// Requires each difference to be within `tolerance` times the largest value, or times one.
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    let largest = expected.iter().fold(1.0_f32, |most, value| most.max(value.abs()));
    let close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * largest);
    assert!(close && actual.len() == expected.len(), "{what}: {actual:?}, not {expected:?}");
}
