//! Runs a network under a fixed linear loss, with everything on the host.

use railkit_kernels::ops::{Convert, Dims};
use railkit_kernels::{Device, Span};
use railkit_nn::{Feed, Input, Mode, Network, Pass, Tensor};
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

pub fn feed(dims: Dims, images: &[f32]) -> Feed<'_> {
    Feed::new(dims, Input::Values(images.into())).with_random_keys(0..dims.n as u64)
}

/// The first output for noise of `dims`.
pub fn output(network: &mut Network, dims: Dims, mode: Mode) -> Vec<f32> {
    let images = noise(100, dims.elements());
    let trace = network.trace(feed(dims, &images), mode).unwrap();
    let outputs = trace.outputs().to_vec();
    network.run(trace, &outputs).unwrap().read().unwrap().swap_remove(0)
}

/// A training pass whose loss is the first output's product with `factors`. The other outputs are
/// computed too, which keeps them from being fused away.
fn pass<'a>(
    network: &'a mut Network,
    feed: Feed<'a>,
    factors: impl Fn(usize) -> Vec<f32>,
) -> Pass<'a> {
    let trace = network.trace(feed, Mode::Training).unwrap();
    let (first, others) = trace.outputs().split_first().unwrap();
    let factors = first.constant(first.shape(), factors(first.shape().iter().product()));
    let results = [&[(first * factors).sum_all()], others].concat();
    network.run(trace, &results).unwrap()
}

/// The first output's product with fixed noise.
pub fn loss(network: &mut Network) -> f64 {
    let images = noise(100, DIMS.elements());
    let pass = pass(network, feed(DIMS, &images), |len| noise(101, len));
    pass.outputs().unwrap()[0].values.to_f64().unwrap()[0]
}

/// The gradients of such a loss, as they were announced.
pub fn backward(
    network: &mut Network,
    feed: Feed,
    accumulate: bool,
    factors: impl Fn(usize) -> Vec<f32>,
) -> Vec<(usize, Vec<f32>)> {
    let pass = pass(network, feed, factors);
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
    let mut announced = backward(network, feed(dims, &images), accumulate, |len| noise(101, len));
    announced.sort_by_key(|(index, _)| *index);
    let parameters = network.lend().unwrap();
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
