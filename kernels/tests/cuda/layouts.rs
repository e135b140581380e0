//! Channel counts and addresses that pick each variant of the convolution kernels.

use railkit_kernels::ops::{ConvBackward, ConvForward, ConvShape, Dims, InputGradient};
use railkit_kernels::{Buffer, DType, Device, Span, SpanMut};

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
    for shape in shapes {
        for (dtype, offset) in
            [(DType::F32, 0), (DType::F32, 1), (DType::Bf16, 0), (DType::Bf16, 3)]
        {
            assert_like_reference(&device, shape, dtype, offset, 0.0);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn f32_keeps_far_more_than_tf32s_ten_bits() {
    let (device, value) = (gpu(), 1.0 + 2f32.powi(-12) + 2f32.powi(-19));
    let input = device.upload(&[value; 4]).unwrap();
    let mut output = device.zeros(DType::F32, 1).unwrap();
    let shape = ConvShape::new(Dims::new(1, 1, 1, 4), 1, 1);
    device.run(ConvForward::new(shape, &input, &input, &mut output)).unwrap();
    assert_close("product", &download(&device, &output), &[4.0 * value * value], 5e-7);
}
