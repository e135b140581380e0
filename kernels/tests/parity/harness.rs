//! Runs one case on the reference and on each device, from the same seeded data, and compares.

use railkit_kernels::ops::{Activation, ActivationBackward, Dims, InputGradient, Operand};
use railkit_kernels::{Buffer, DType, Device, Level, Result, bf16};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The largest error allowed, as a share of the largest expected value.
fn tolerance(dtype: DType) -> f32 {
    if dtype == DType::F32 { 1e-5 } else { 1e-2 }
}

/// Devices to test. Those in one list must agree to the bit.
fn devices(threads: usize) -> Vec<Vec<Device>> {
    #[cfg(feature = "cuda")]
    if std::env::var_os("RAILKIT_TEST_GPU").is_some() {
        // One device for all cases, so that its kernels are loaded once.
        static GPU: std::sync::LazyLock<Device> =
            std::sync::LazyLock::new(|| Device::cuda(0).unwrap());
        // TF32 is held to exact results, on values that it can store, in `cuda/layouts.rs`.
        GPU.allow_tf32(false);
        return vec![vec![GPU.clone(); 2]];
    }
    let cpu = |level| [1, threads].map(|threads| Device::cpu_at(level, threads).unwrap()).to_vec();
    Level::available().map(cpu).collect()
}

/// A case's device, activation type and source of data.
pub struct Case {
    pub device: Device,
    pub dtype: DType,
    rng: ChaCha8Rng,
}

/// `run` returns the buffers to compare.
pub fn agree(name: &str, run: impl Fn(&mut Case) -> Result<Vec<Buffer>>) {
    agree_on_threads(3, name, run);
}

/// As [`agree`], where one thread must give the same bits as `threads`.
pub fn agree_on_threads(
    threads: usize,
    name: &str,
    run: impl Fn(&mut Case) -> Result<Vec<Buffer>>,
) {
    let devices = devices(threads);
    for dtype in [DType::F32, DType::Bf16] {
        let results = |device: &Device| {
            let mut case =
                Case { device: device.clone(), dtype, rng: ChaCha8Rng::seed_from_u64(7) };
            let buffers =
                run(&mut case).unwrap_or_else(|error| panic!("{name} on {device}: {error}"));
            buffers.iter().map(|buffer| case.download(buffer)).collect::<Vec<_>>()
        };
        let expected = results(&Device::reference());
        for alike in &devices {
            let actual = results(&alike[0]);
            for (index, (expected, actual)) in expected.iter().zip(&actual).enumerate() {
                let largest = expected.iter().fold(1e-3f32, |most, value| most.max(value.abs()));
                for (at, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                    assert!(
                        (expected - actual).abs() <= tolerance(dtype) * largest,
                        "{name}, {dtype} on {}: result {index}[{at}] is {actual}, not {expected} (largest {largest})",
                        alike[0]
                    );
                }
            }
            for other in &alike[1..] {
                assert!(
                    results(other) == actual,
                    "{name}, {dtype}: {other} differs from {}",
                    alike[0]
                );
            }
        }
    }
}

impl Case {
    /// Multiples of 1/16 in [-2, 2]. A norm's arithmetic on them is exact, so every device puts
    /// them on the same side of an activation's bounds, and ties are common.
    fn coarse(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.rng.random_range(-32..=32) as f32 / 16.0).collect()
    }

    /// Activations.
    pub fn maps(&mut self, dims: Dims) -> Buffer {
        let values = self.coarse(dims.elements());
        match self.dtype {
            DType::F32 => self.device.upload(&values),
            _ => self.device.upload(&values.into_iter().map(bf16::from_f32).collect::<Vec<_>>()),
        }
        .unwrap()
    }

    /// Per-channel values, twice as large so that they reach ReLU6's upper bound.
    pub fn table(&mut self, len: usize) -> Buffer {
        let values: Vec<_> = self.coarse(len).iter().map(|value| 2.0 * value).collect();
        self.device.upload(&values).unwrap()
    }

    /// `f32` values that use all their digits.
    pub fn floats(&mut self, len: usize) -> Buffer {
        let values: Vec<f32> = (0..len).map(|_| self.rng.random_range(-1.0..1.0)).collect();
        self.device.upload(&values).unwrap()
    }

    pub fn bytes(&mut self, len: usize) -> Buffer {
        let values: Vec<u8> = (0..len).map(|_| self.rng.random()).collect();
        self.device.upload(&values).unwrap()
    }

    pub fn operands(&mut self, dims: Dims) -> Operands {
        let (input, other) = (self.maps(dims), self.maps(dims));
        Operands { input, other, affine: self.table(4 * dims.c), slopes: self.table(3 * dims.c) }
    }

    pub fn gradient(&mut self, dims: Dims) -> Gradient {
        Gradient {
            values: self.maps(dims),
            sums: self.table(2 * dims.c + 1),
            norm: self.operands(dims),
        }
    }

    fn download(&self, buffer: &Buffer) -> Vec<f32> {
        match buffer.dtype() {
            DType::F32 => self.device.download(buffer).unwrap(),
            DType::U8 => {
                self.device.download::<u8>(buffer).unwrap().into_iter().map(f32::from).collect()
            }
            _ => self.device.download::<bf16>(buffer).unwrap().into_iter().map(f32::from).collect(),
        }
    }
}

pub const ACTIVATIONS: [Activation; 3] =
    [Activation::Relu6, Activation::Relu, Activation::Identity];

/// The memory behind each kind of operand.
pub struct Operands {
    input: Buffer,
    other: Buffer,
    affine: Buffer,
    slopes: Buffer,
}

impl Operands {
    /// Cycles through the kinds.
    pub fn get(&self, variant: usize) -> Operand<'_> {
        let (input, activation) = (self.input.span(), ACTIVATIONS[variant / 3 % 3]);
        match variant % 3 {
            0 => Operand::Plain(input),
            1 => Operand::Normalised { input, affine: self.affine.span(), activation },
            _ => {
                Operand::NormGradient { grad: self.other.span(), input, slopes: self.slopes.span() }
            }
        }
    }
}

/// The memory behind each kind of input gradient.
pub struct Gradient {
    values: Buffer,
    sums: Buffer,
    norm: Operands,
}

impl Gradient {
    /// Cycles through six kinds: overwritten or added to, and ungated or gated in either way.
    pub fn get(&mut self, variant: usize) -> InputGradient<'_> {
        let activation_backward = ActivationBackward {
            input: self.norm.input.span(),
            affine: self.norm.affine.span(),
            activation: ACTIVATIONS[variant / 6 % 3],
            output: (variant % 3 == 2).then(|| self.norm.other.span()),
            sums: self.sums.span_mut(),
        };
        let activation_backward = (!variant.is_multiple_of(3)).then_some(activation_backward);
        InputGradient {
            values: self.values.span_mut(),
            accumulate: variant % 2 == 1,
            activation_backward,
        }
    }

    /// As between two layers of a model: the input that the norm made, and its gated gradient.
    pub fn with_own_input(&mut self, activation: Activation) -> (Operand<'_>, InputGradient<'_>) {
        let (input, affine) = (self.norm.input.span(), self.norm.affine.span());
        let activation_backward = ActivationBackward {
            input,
            affine,
            activation,
            output: None,
            sums: self.sums.span_mut(),
        };
        let values = self.values.span_mut();
        (
            Operand::Normalised { input, affine, activation },
            InputGradient {
                values,
                accumulate: false,
                activation_backward: Some(activation_backward),
            },
        )
    }

    pub fn results(self) -> Vec<Buffer> {
        vec![self.values, self.sums]
    }
}
