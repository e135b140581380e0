//! Prints the machine's limits, and how near each layer shape of the reference models comes to them.
//!
//! `cargo bench -p railkit-kernels --bench layers -- [bf16] [FILTER|tensors]`. A layer's limit is the longer
//! of its direct products at the FMA peak and its maps and weights at the memory bandwidth. Winograd
//! needs fewer products, and small maps stay in cache, so a share can exceed 100%.

mod machine;
mod tensors;

use std::time::Instant;

use railkit_kernels::ops::{
    Activation, ActivationBackward, ConvBackward, ConvForward, ConvShape, Convert, Dims,
    InputGradient, Operand,
};
use railkit_kernels::{Buffer, DType, Device, Result};

/// Side, channels, filters (0 for depthwise), kernel and stride, at batch 8.
type Row = (usize, usize, usize, usize, usize);

const RESNET: &[Row] = &[
    (224, 3, 64, 7, 2),
    (56, 64, 64, 3, 1),
    (56, 64, 128, 3, 2),
    (56, 64, 128, 1, 2),
    (28, 128, 128, 3, 1),
    (28, 128, 256, 3, 2),
    (14, 256, 256, 3, 1),
    (14, 256, 512, 3, 2),
    (7, 512, 512, 3, 1),
];

const MOBILENET: &[Row] = &[
    (224, 3, 32, 3, 2),
    (112, 32, 0, 3, 1),
    (112, 32, 16, 1, 1),
    (112, 16, 96, 1, 1),
    (112, 96, 0, 3, 2),
    (56, 24, 144, 1, 1),
    (56, 144, 0, 3, 1),
    (56, 144, 24, 1, 1),
    (28, 32, 192, 1, 1),
    (28, 192, 0, 3, 1),
    (28, 192, 32, 1, 1),
    (14, 96, 576, 1, 1),
    (14, 576, 0, 3, 1),
    (14, 576, 96, 1, 1),
    (7, 160, 960, 1, 1),
    (7, 960, 0, 3, 1),
    (7, 960, 160, 1, 1),
];

/// A convolution between two batch norms, as in training.
struct Layer {
    shape: ConvShape,
    maps: [Buffer; 4],
    weights: [Buffer; 2],
    tables: [Buffer; 4],
}

impl Layer {
    fn new(device: &Device, dtype: DType, shape: ConvShape) -> Result<Self> {
        let filled = |dtype, len: usize| {
            let values: Vec<f32> =
                (0..len).map(|i| (i * 7919 % 2003) as f32 / 1000.0 - 1.0).collect();
            let mut buffer = device.zeros(dtype, len)?;
            device.run(Convert {
                input: values[..].into(),
                output: buffer.span_mut(),
                accumulate: false,
            })?;
            Result::Ok(buffer)
        };
        let (maps, floats) =
            (|dims: Dims| filled(dtype, dims.elements()), |len| filled(DType::F32, len));
        let (input, output, weights) = (shape.input, shape.output(), shape.weights().elements());
        Ok(Self {
            shape,
            maps: [maps(input)?, maps(input)?, maps(output)?, maps(output)?],
            weights: [floats(weights)?, floats(weights)?],
            tables: [
                floats(4 * input.c)?,
                floats(2 * input.c + 1)?,
                floats(3 * output.c)?,
                floats(2 * output.c + 1)?,
            ],
        })
    }

    fn run(&mut self, device: &Device, backward: bool) {
        let ([input, grad_input, output, grad], [weights, grad_weights]) =
            (&mut self.maps, &mut self.weights);
        let [affine, gradient_sums, slopes, sums] = &mut self.tables;
        let (shape, is_first) = (self.shape, self.shape.input.c == 3);
        let (input, affine, activation) = (input.span(), affine.span(), Activation::Relu);
        let activation_backward = Some(ActivationBackward {
            input,
            affine,
            activation,
            output: None,
            sums: gradient_sums.span_mut(),
        });
        let input =
            if is_first { input.into() } else { Operand::Normalised { input, affine, activation } };
        let outcome = if backward {
            let (grad, slopes) = (grad.span(), slopes.span());
            let grad = Operand::NormGradient { grad, input: output.span(), slopes };
            let mut operation = ConvBackward::new(shape, input, &*weights, grad);
            let values = grad_input.span_mut();
            operation.grad_input = (!is_first).then_some(InputGradient {
                values,
                accumulate: false,
                activation_backward,
            });
            operation.grad_weights = Some(grad_weights.span_mut());
            device.run(operation)
        } else {
            let mut operation = ConvForward::new(shape, input, &*weights, output);
            operation.sums = Some(sums.span_mut());
            device.run(operation)
        };
        outcome.expect("the layer's arguments fit its shape");
    }
}

fn median_seconds(mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    let mut seconds: Vec<_> = (0..21).map(time).collect();
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let dtype = if words.iter().any(|word| word == "bf16") { DType::Bf16 } else { DType::F32 };
    let filter = words.iter().find(|word| !word.starts_with("--") && *word != "bf16");
    let (device, large) = (Device::cpu(0)?, Device::cpu(64)?);
    let (peak, bandwidth) = (machine::fma_peak(), machine::bandwidth());
    println!(
        "{device}, {dtype}: FMA peak {:.0} GFLOP/s, memory {:.0} GB/s\n",
        peak / 1e9,
        bandwidth / 1e9
    );
    println!(
        "| layer | forward ms | of limit | tasks on 64 threads | backward ms | of limit | tasks on 64 threads |"
    );
    println!("|---|--:|--:|---|--:|--:|---|");
    for &(side, channels, filters, kernel, stride) in RESNET.iter().chain(MOBILENET) {
        let input = Dims::new(8, side, side, channels);
        let shape = match filters {
            0 => ConvShape::depthwise(input, kernel),
            _ => ConvShape::new(input, filters, kernel),
        };
        let shape = shape.stride(stride).padding(kernel / 2);
        if filter.is_some_and(|filter| !shape.to_string().contains(filter)) {
            continue;
        }
        let (mut layer, weights) = (Layer::new(&device, dtype, shape)?, shape.weights().elements());
        let flops = 2 * shape.output().pixels() * weights;
        let bytes = (input.elements() + shape.output().elements()) * dtype.size() + 4 * weights;
        print!("| {shape} |");
        for backward in [false, true] {
            let products = if backward && channels > 3 { 2 * flops } else { flops };
            let limit =
                (products as f64 / peak).max((bytes << usize::from(backward)) as f64 / bandwidth);
            let seconds = median_seconds(|| layer.run(&device, backward));
            let tasks = large.count_tasks(|| layer.run(&large, backward));
            let tasks: Vec<_> = tasks.iter().map(usize::to_string).collect();
            print!(
                " {:.2} | {:.0}% | {} |",
                1e3 * seconds,
                100.0 * limit / seconds,
                tasks.join(", ")
            );
        }
        println!();
    }
    println!("\n| operation, in f32 | ms | of limit |\n|---|--:|--:|");
    for case in tensors::cases() {
        if filter.is_none_or(|filter| filter == "tensors" || case.name.contains(filter)) {
            let limit = (case.flops as f64 / peak).max(4.0 * case.floats as f64 / bandwidth);
            let seconds = median_seconds(case.ready(&device));
            println!("| {} | {:.2} | {:.0}% |", case.name, 1e3 * seconds, 100.0 * limit / seconds);
        }
    }
    Ok(())
}
