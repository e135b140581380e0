//! Channel counts and addresses that pick each variant of the convolution kernels.

use railkit_kernels::ops::{ConvBackward, ConvForward, ConvShape, Dims, InputGradient};
use railkit_kernels::{Buffer, DType, Device, Span, SpanMut};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{assert_close, coarse, download, gpu, upload};

/// The output and both gradients. Every span starts `offset` elements into its buffer.
pub fn three_passes(
    device: &Device,
    shape: ConvShape,
    dtype: DType,
    offset: usize,
) -> [Vec<f32>; 3] {
    fn read(buffer: &Buffer, offset: usize) -> Span<'_> {
        buffer.span().slice(offset..buffer.len()).unwrap()
    }
    fn write(buffer: &mut Buffer, offset: usize) -> SpanMut<'_> {
        buffer.span_mut().split_at(offset).unwrap().1
    }
    let filled =
        |seed, dims: Dims, dtype| upload(device, dtype, &coarse(seed, offset + dims.elements()));
    let [input, mut grad_input] = [1, 2].map(|seed| filled(seed, shape.input, dtype));
    let [grad_output, mut output] = [3, 4].map(|seed| filled(seed, shape.output(), dtype));
    let [weights, mut grad_weights] = [5, 6].map(|seed| filled(seed, shape.weights(), DType::F32));
    let (input, weights) = (read(&input, offset), read(&weights, offset));

    device.run(ConvForward::new(shape, input, weights, write(&mut output, offset))).unwrap();
    let values = write(&mut grad_input, offset);
    let mut backward = ConvBackward::new(shape, input, weights, read(&grad_output, offset));
    backward.grad_input =
        Some(InputGradient { values, accumulate: false, activation_backward: None });
    (backward.grad_weights, backward.accumulate) = (Some(write(&mut grad_weights, offset)), true);
    device.run(backward).unwrap();
    [output, grad_input, grad_weights].map(|buffer| download(device, &buffer))
}

pub fn assert_like_reference(
    device: &Device,
    shape: ConvShape,
    dtype: DType,
    offset: usize,
    tolerance: f32,
) {
    let expected = three_passes(&Device::reference(), shape, dtype, offset);
    let actual = three_passes(device, shape, dtype, offset);
    for (pass, name) in ["output", "grad_input", "grad_weights"].iter().enumerate() {
        let what = format!("{shape}, {dtype}, offset {offset}: {name}");
        assert_close(&what, &actual[pass], &expected[pass], tolerance);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn exact_products_are_exact_in_every_layout() {
    let device = gpu();
    let shapes = [
        ConvShape::new(Dims::new(2, 9, 8, 128), 128, 1),
        ConvShape::new(Dims::new(1, 7, 6, 72), 136, 3).stride(2).padding(1),
        // Three of the four phases meet no tap.
        ConvShape::new(Dims::new(2, 7, 9, 16), 24, 1).stride(2),
        // The stride is longer than the input.
        ConvShape::new(Dims::new(3, 2, 3, 8), 8, 3).stride(4).padding(2),
        // The weight gradient is split over pixels.
        ConvShape::new(Dims::new(1, 33, 35, 8), 8, 2),
        ConvShape::depthwise(Dims::new(2, 6, 7, 264), 5).stride(2).padding(2),
    ];
    shapes.into_iter().for_each(|shape| assert_exact(&device, shape, &[0, 3]));
}

/// In every kind of arithmetic that the GPU has.
fn assert_exact(device: &Device, shape: ConvShape, offsets: &[usize]) {
    for (dtype, tf32) in [(DType::F32, false), (DType::F32, true), (DType::Bf16, true)] {
        if device.allow_tf32(tf32) == tf32 {
            offsets
                .iter()
                .for_each(|&offset| assert_like_reference(device, shape, dtype, offset, 0.0));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn exact_products_are_exact_on_random_windows() {
    let (device, mut rng) = (gpu(), ChaCha8Rng::seed_from_u64(0));
    for _ in 0..16 {
        let kernel = [1, 2, 3, 4, 7, 17][rng.random_range(0..6)];
        let [h, w] = [3, 12].map(|more| kernel + rng.random_range(0..more));
        let input = Dims::new(2, h, w, rng.random_range(1..=12));
        let shape = ConvShape::new(input, rng.random_range(1..=12), kernel);
        let shape =
            shape.stride(rng.random_range(1..=3)).padding(rng.random_range(0..kernel.min(5)));
        assert_exact(&device, shape, &[0]);
    }
}

/// A tile is large only where there are enough of them for all multiprocessors.
#[test]
#[ignore = "needs a GPU"]
fn exact_products_are_exact_in_large_tiles() {
    let is_emulated = std::env::var_os("RAILKIT_TEST_GPU").is_some_and(|kind| kind == "emulated");
    let (device, width) = (gpu(), if is_emulated { 7 } else { 457 });
    for (channels, filters, kernel) in [(40, 56, 3), (120, 128, 1)] {
        let shape = ConvShape::new(Dims::new(2, 53, width, channels), filters, kernel);
        assert_exact(&device, shape.padding(kernel / 2), &[0]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn f32_is_rounded_to_the_nearest_tf32_unless_that_is_refused() {
    let (device, value) = (gpu(), 1.0 + 3.0 * 2f32.powi(-12) + 2f32.powi(-19));
    let assert_squares = |expected: f32| {
        let input = device.upload(&[value; 4]).unwrap();
        let mut output = device.zeros(DType::F32, 1).unwrap();
        let shape = ConvShape::new(Dims::new(1, 1, 1, 4), 1, 1);
        device.run(ConvForward::new(shape, &input, &input, &mut output)).unwrap();
        assert_close("product", &download(&device, &output), &[4.0 * expected * expected], 5e-7);
    };
    assert_squares(if device.has_bf16() { 1.0 + 2f32.powi(-10) } else { value });
    device.allow_tf32(false);
    assert_squares(value);
}
