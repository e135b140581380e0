use railkit_kernels::Device;
use railkit_kernels::ops::{ConvBackward, ConvForward, ConvShape, Dims, InputGradient};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::{ACTIVATIONS, agree_on_threads};

fn check(shape: ConvShape, variant: usize) {
    check_on_threads(3, shape, variant);
}

/// Both passes, with operands and fused steps chosen by `variant`.
fn check_on_threads(threads: usize, shape: ConvShape, variant: usize) {
    let (output, name) = (shape.output(), format!("{shape:?}, variant {variant}"));
    agree_on_threads(threads, &format!("forward {name}"), |case| {
        let (input, weights) =
            (case.operands(shape.input), case.floats(shape.weights().elements()));
        let (scale, bias, residual) =
            (case.floats(output.c), case.floats(output.c), case.maps(output));
        let (mut result, mut sums) = (case.maps(output), case.table(2 * output.c + 1));
        let mut conv = ConvForward::new(shape, input.get(variant + 1), &weights, &mut result);
        conv.sums = Some(sums.span_mut());
        if variant % 2 == 1 {
            conv.scale = (variant % 4 == 1).then(|| scale.span());
            (conv.bias, conv.residual) = (Some(bias.span()), Some(residual.span()));
            // ReLU6 would hide how large the sums are, which the tolerance is a share of.
            conv.activation = ACTIVATIONS[1 + variant / 2 % 2];
        }
        case.device.run(conv)?;
        Ok(vec![result, sums])
    });
    agree_on_threads(threads, &format!("backward {name}"), |case| {
        let (input, weights) =
            (case.operands(shape.input), case.floats(shape.weights().elements()));
        let (grad, mut grad_input) = (case.operands(output), case.gradient(shape.input));
        let (mut grad_weights, mut grad_bias) = (case.floats(weights.len()), case.floats(output.c));
        let (input, grad) = (input.get(variant + 1), grad.get(2 * (variant % 2)));
        let mut backward = ConvBackward::new(shape, input, &weights, grad);
        backward.grad_input = (variant % 7 != 5).then(|| grad_input.get(variant + 1));
        backward.grad_weights = (variant % 7 != 6).then(|| grad_weights.span_mut());
        (backward.grad_bias, backward.accumulate) = (Some(grad_bias.span_mut()), variant % 4 >= 2);
        case.device.run(backward)?;
        Ok(grad_input.results().into_iter().chain([grad_weights, grad_bias]).collect())
    });
}

fn random_shapes(
    seed: u64,
    count: usize,
    make: impl Fn(&mut ChaCha8Rng, Dims, usize) -> ConvShape,
) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    for variant in 0..count {
        let kernel = [1, 2, 3, 3, 5, 7][rng.random_range(0..6)];
        let [h, w] = [12, 37].map(|most| rng.random_range(kernel..=most));
        let input = Dims::new(rng.random_range(1..=3), h, w, rng.random_range(1..=35));
        let (stride, padding) = (rng.random_range(1..=3), rng.random_range(0..kernel));
        check(make(&mut rng, input, kernel).stride(stride).padding(padding), variant);
    }
}

#[test]
fn dense_on_random_shapes() {
    random_shapes(1, 42, |rng, input, kernel| {
        ConvShape::new(input, rng.random_range(1..=21), kernel)
    });
}

#[test]
fn depthwise_on_random_shapes() {
    random_shapes(2, 42, |_, input, kernel| ConvShape::depthwise(input, kernel));
}

#[test]
fn windows_and_strides_larger_than_the_input() {
    let geometries = [(1, 1, 3, 1, 1), (2, 1, 7, 2, 6), (1, 3, 4, 9, 2), (3, 2, 1, 5, 0)];
    for (variant, (h, w, kernel, stride, padding)) in geometries.into_iter().enumerate() {
        let input = Dims::new(2, h, w, 17);
        for shape in [ConvShape::new(input, 5, kernel), ConvShape::depthwise(input, kernel)] {
            check(shape.stride(stride).padding(padding), variant);
        }
    }
}

/// The steps that models fuse with such a layer have their own kernels.
#[test]
fn depthwise_three_by_three_as_models_use_it() {
    let sizes = [
        (1, 1, 1, 16),
        (2, 2, 2, 8),
        (3, 7, 7, 48),
        (2, 14, 9, 32),
        (1, 1, 6, 24),
        (2, 5, 1, 16),
        (1, 3, 530, 48),
    ];
    let shapes = sizes.into_iter().flat_map(|(n, h, w, c)| {
        [1, 2]
            .map(|stride| ConvShape::depthwise(Dims::new(n, h, w, c), 3).stride(stride).padding(1))
    });
    for (variant, shape) in shapes.enumerate() {
        let (output, activation) = (shape.output(), ACTIVATIONS[variant % 3]);
        agree_on_threads(5, &format!("{shape}, variant {variant}"), |case| {
            let (weights, mut grad_weights) =
                (case.floats(9 * output.c), case.floats(9 * output.c));
            let (scale, bias, grad) =
                (case.floats(output.c), case.floats(output.c), case.operands(output));
            let (mut result, mut sums) = (case.maps(output), case.table(2 * output.c + 1));
            let (plain, mut grad_input) = (case.maps(shape.input), case.gradient(shape.input));
            let (mut input, mut to) = grad_input.with_own_input(activation);
            if variant % 5 == 4 {
                (input, to) = ((&plain).into(), InputGradient { activation_backward: None, ..to });
            }

            let mut forward = ConvForward::new(shape, input, &weights, &mut result);
            if variant % 3 == 1 {
                (forward.scale, forward.bias) = (Some(scale.span()), Some(bias.span()));
                forward.activation = ACTIVATIONS[variant % 2];
            } else {
                forward.sums = Some(sums.span_mut());
            }
            case.device.run(forward)?;

            let grad = grad.get(if variant % 3 == 2 { 0 } else { 2 });
            let mut backward = ConvBackward::new(shape, input, &weights, grad);
            backward.grad_weights = (variant != 7).then(|| grad_weights.span_mut());
            (backward.grad_input, backward.accumulate) = (Some(to), variant % 4 >= 2);
            case.device.run(backward)?;
            Ok(grad_input.results().into_iter().chain([result, sums, grad_weights]).collect())
        });
    }
}

/// With many threads, panels narrow, and tasks share Winograd's bundles and source channels.
#[test]
fn splits_for_many_threads_change_no_bit() {
    let layer = |n, side, c, filters, kernel| {
        ConvShape::new(Dims::new(n, side, side, c), filters, kernel).padding(kernel / 2)
    };
    check_on_threads(64, layer(2, 18, 35, 20, 3), 0);
    check_on_threads(64, layer(7, 7, 70, 33, 3), 1);
    check_on_threads(64, layer(1, 56, 40, 19, 1), 2);
    check_on_threads(64, layer(2, 7, 50, 70, 1), 3);
}

#[test]
fn layers_that_are_split_into_blocks() {
    check(ConvShape::new(Dims::new(2, 37, 70, 3), 67, 7).stride(2).padding(3), 5);
    check(ConvShape::new(Dims::new(2, 5, 7, 150), 135, 3).stride(2).padding(1), 0);
    check(ConvShape::new(Dims::new(1, 7, 9, 333), 530, 1), 1);
    check(ConvShape::new(Dims::new(3, 1, 1, 70), 1000, 1), 2);
    check(ConvShape::depthwise(Dims::new(2, 9, 7, 403), 3).padding(1), 3);
}

/// Such layers sum their weight gradient with a row per filter.
#[test]
fn pointwise_on_whole_vectors_of_channels() {
    check(ConvShape::new(Dims::new(2, 57, 59, 48), 7, 1), 0);
    check(ConvShape::new(Dims::new(3, 17, 19, 64), 101, 1), 3);
    check(ConvShape::new(Dims::new(1, 5, 7, 400), 211, 1), 1);
    check_on_threads(64, ConvShape::new(Dims::new(2, 9, 9, 128), 150, 1), 2);
}

#[test]
fn pointwise_on_large_maps() {
    check(ConvShape::new(Dims::new(2, 57, 59, 5), 19, 1), 0);
    check(ConvShape::new(Dims::new(2, 57, 59, 72), 3, 1), 3);
}

#[test]
fn three_by_three_with_many_channels() {
    let layer = |n, h, w, c, filters| ConvShape::new(Dims::new(n, h, w, c), filters, 3).padding(1);
    check(layer(2, 21, 43, 17, 19), 0);
    check(layer(1, 26, 23, 16, 35), 3);
    check(layer(19, 5, 6, 16, 16), 5);
    check(layer(1, 22, 21, 20, 16), 6);
    check(layer(2, 7, 7, 70, 83), 1);
    check(layer(1, 9, 6, 131, 18), 2);
    check(layer(3, 6, 7, 24, 40), 12);
    check(layer(3, 6, 7, 24, 40), 13);
}

/// Too large for the reference, and for one wave of tiles: a batch must equal its images one by one.
#[test]
fn a_large_batch_equals_its_images() {
    let (device, image) = (Device::cpu(2).unwrap(), Dims::new(1, 30, 33, 130));
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let mut random = |len| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
    let (input, weights) = (random(12 * image.elements()), random(130 * 9 * 130));
    let run = |images: usize| {
        let shape = ConvShape::new(Dims { n: images, ..image }, 130, 3).padding(1);
        let (mut output, mut grad) = (input.clone(), vec![0.0; weights.len()]);
        let len = shape.input.elements();
        for (input, output) in input.chunks(len).zip(output.chunks_mut(len)) {
            device.run(ConvForward::new(shape, input, &weights[..], &mut *output)).unwrap();
            let mut backward = ConvBackward::new(shape, input, &weights[..], &*output);
            (backward.grad_weights, backward.accumulate) = (Some((&mut grad[..]).into()), true);
            device.run(backward).unwrap();
        }
        (output, grad)
    };
    let (whole, parts) = (run(12), run(1));
    assert!(whole.0 == parts.0);
    let largest = parts.1.iter().fold(0.0f32, |most, value| most.max(value.abs()));
    assert!(whole.1.iter().zip(&parts.1).all(|(a, b)| (a - b).abs() < 1e-5 * largest));
}

/// Evaluation on another number of ranks makes other batches.
#[test]
fn an_images_result_does_not_depend_on_its_batch() {
    let (device, mut rng) = (Device::cpu(2).unwrap(), ChaCha8Rng::seed_from_u64(4));
    let mut random = |len| (0..len).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
    for (side, kernel) in [(2, 3), (4, 3), (8, 3), (16, 3), (5, 1), (9, 5)] {
        let image = Dims::new(1, side, side, 16);
        let (input, weights) = (random(9 * image.elements()), random(16 * kernel * kernel * 16));
        let run = |n: usize| {
            let shape = ConvShape::new(Dims { n, ..image }, 16, kernel).padding(kernel / 2);
            let input = &input[..shape.input.elements()];
            let mut output = input.to_vec();
            device.run(ConvForward::new(shape, input, &weights[..], &mut output[..])).unwrap();
            output
        };
        assert!(run(9).starts_with(&run(1)), "{image}, kernel {kernel}");
    }
}

#[test]
fn wrong_arguments_are_errors() {
    let (device, shape) = (Device::cpu(1).unwrap(), ConvShape::new(Dims::new(1, 2, 2, 1), 1, 1));
    let run = |shape, len| {
        let (input, weights, mut output) = (vec![0.0f32; len], [0.0f32], [0.0f32; 4]);
        let conv = ConvForward::new(shape, &input[..], &weights[..], &mut output[..]);
        device.run(conv).unwrap_err().to_string()
    };
    assert_eq!(run(shape, 3), "conv_forward: `input` has 3 elements, but the shape needs 4");
    assert!(run(shape.stride(0), 4).contains("does not fit"));
    assert!(run(ConvShape::new(shape.input, 1, 3), 4).contains("does not fit"));
    assert!(run(ConvShape::new(Dims::new(usize::MAX, 2, 2, 1), 1, 1), 4).contains("too large"));
}

#[test]
fn an_output_whose_size_overflows_is_too_large() {
    let shape = ConvShape::new(Dims::new(1 << 44, 1, 1, 1), 1, 1024).padding(1023);
    let (values, mut output) = ([0.0f32], [0.0f32]);
    let conv = ConvForward::new(shape, &values[..], &values[..], &mut output[..]);
    let error = Device::cpu(1).unwrap().run(conv).unwrap_err().to_string();
    assert!(error.contains("too large"), "{error}");
}
