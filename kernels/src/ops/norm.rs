//! Batch norm, in the steps between which ranks may add up their sums.
//!
//! Forward: sums (from a convolution or [`NormSums`]), [`NormAffine`], then any reader of an
//! [`Operand::Normalised`](super::Operand). Backward: an [`ActivationBackward`], [`NormSlopes`],
//! then any reader of an [`Operand::NormGradient`](super::Operand).

use super::{Activation, Check, Dims};
use crate::{DType, Result, Span, SpanMut};

operations!(NormKernels {
    norm_sums: NormSums<'_>,
    norm_affine: NormAffine<'_>,
    norm_gradient_sums: NormGradientSums<'_>,
    norm_slopes: NormSlopes<'_>,
});

/// The statistics of a norm's input.
#[derive(Debug)]
pub struct NormSums<'a> {
    /// The input's size.
    pub dims: Dims,
    /// The norm's input.
    pub input: Span<'a>,
    /// `2 * channels + 1` values: each channel's sum, each channel's sum of squares, and the
    /// number of pixels. Sums of several ranks add up element by element.
    pub sums: SpanMut<'a>,
}

impl NormSums<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("input", self.input.dtype())?;
        check.span("input", self.input, dtype, check.dims(self.dims)?)?;
        check.f32("sums", &self.sums, 2 * self.dims.c + 1)
    }

    pub(crate) fn reference(mut self) -> Result<()> {
        let input = self.input.to_f64()?;
        self.sums.store_f64(&channel_sums(self.dims, &input, |i| input[i]), false)
    }
}

/// Per channel the sum of `values`, then of `values * factor`; last, the number of pixels.
pub(super) fn channel_sums(dims: Dims, values: &[f64], factor: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; 2 * dims.c + 1];
    for (i, value) in values.iter().enumerate() {
        sums[i % dims.c] += value;
        sums[dims.c + i % dims.c] += value * factor(i);
    }
    sums[2 * dims.c] = dims.pixels() as f64;
    sums
}

/// Turns statistics into the per-channel scale and shift, and updates the running statistics.
#[derive(Debug)]
pub struct NormAffine<'a> {
    /// The batch's [`NormSums`]. Without them, the running statistics are used and left alone.
    /// Non-finite statistics never reach the running ones.
    pub sums: Option<Span<'a>>,
    /// The learnt scale.
    pub gamma: Span<'a>,
    /// The learnt shift.
    pub beta: Span<'a>,
    /// The running mean.
    pub running_mean: SpanMut<'a>,
    /// The running variance, which is unbiased.
    pub running_var: SpanMut<'a>,
    /// The batch's weight in the running statistics.
    pub momentum: f32,
    /// Added to the variance.
    pub eps: f32,
    /// `4 * channels` values: all scales, all shifts, all means, all inverse standard deviations.
    pub affine: SpanMut<'a>,
}

impl NormAffine<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let channels = self.gamma.len();
        check.f32("sums", self.sums, 2 * channels + 1)?;
        check.f32("gamma", self.gamma, channels)?;
        check.f32("beta", self.beta, channels)?;
        check.f32("running_mean", &self.running_mean, channels)?;
        check.f32("running_var", &self.running_var, channels)?;
        check.f32("affine", &self.affine, 4 * channels)
    }

    pub(crate) fn reference(mut self) -> Result<()> {
        let (gamma, beta) = (self.gamma.host::<f32>()?, self.beta.host::<f32>()?);
        let running_mean = self.running_mean.host::<f32>()?;
        let running_var = self.running_var.host::<f32>()?;
        let sums = self.sums.map(Span::to_f64).transpose()?;
        let (mut affine, channels) = (vec![0.0; self.affine.len()], gamma.len());
        for c in 0..channels {
            let (mut mean, mut variance) = (f64::from(running_mean[c]), f64::from(running_var[c]));
            if let Some(sums) = &sums {
                let count = sums[2 * channels];
                mean = sums[c] / count;
                variance = (sums[channels + c] / count - mean * mean).max(0.0);
                if sums[c].is_finite() && sums[channels + c].is_finite() {
                    let unbiased = variance * count / (count - 1.0).max(1.0);
                    running_mean[c] += self.momentum * (mean as f32 - running_mean[c]);
                    running_var[c] += self.momentum * (unbiased as f32 - running_var[c]);
                }
            }
            let inverse_deviation = 1.0 / (variance + f64::from(self.eps)).sqrt();
            let scale = f64::from(gamma[c]) * inverse_deviation;
            let rows = [scale, f64::from(beta[c]) - scale * mean, mean, inverse_deviation];
            for (row, value) in rows.into_iter().enumerate() {
                affine[row * channels + c] = value;
            }
        }
        self.affine.store_f64(&affine, false)
    }
}

/// The first half of a norm's backward pass: it zeroes the gradient, in place, where the activation
/// clamped, and sums what is left. That is also the gradient of a residual.
#[derive(Debug)]
pub struct ActivationBackward<'a> {
    /// The norm's input.
    pub input: Span<'a>,
    /// From [`NormAffine`].
    pub affine: Span<'a>,
    /// The activation after the norm.
    pub activation: Activation,
    /// The activation's output. Needed only if a residual was added; otherwise it is recomputed.
    pub output: Option<Span<'a>>,
    /// `2 * channels + 1` values: each channel's sum of `grad`, each channel's sum of
    /// `grad * (input - mean)`, and the number of pixels.
    pub sums: SpanMut<'a>,
}

/// Where an operation puts the gradient of its input.
#[derive(Debug)]
pub struct InputGradient<'a> {
    /// The gradient.
    pub values: SpanMut<'a>,
    /// Whether to add to `values` rather than overwrite them.
    pub accumulate: bool,
    /// For the norm that made the input, applied after the addition. Pass it with the last
    /// contribution to this gradient, to save a pass over memory.
    pub activation_backward: Option<ActivationBackward<'a>>,
}

impl ActivationBackward<'_> {
    fn check(&self, check: &Check, dtype: DType, dims: Dims) -> Result<()> {
        check.span("activation_backward.input", self.input, dtype, dims.elements())?;
        check.span("activation_backward.output", self.output, dtype, dims.elements())?;
        check.f32("activation_backward.affine", self.affine, 4 * dims.c)?;
        check.f32("activation_backward.sums", &self.sums, 2 * dims.c + 1)
    }

    fn reference(mut self, dims: Dims, grad: &mut [f64]) -> Result<()> {
        let (input, affine) = (self.input.to_f64()?, self.affine.to_f64()?);
        let output = self.output.map(Span::to_f64).transpose()?;
        let row = |row: usize, i: usize| affine[row * dims.c + i % dims.c];
        for (i, grad) in grad.iter_mut().enumerate() {
            let value = output.as_ref().map_or(row(0, i) * input[i] + row(1, i), |all| all[i]);
            *grad = self.activation.gate(value, *grad);
        }
        self.sums.store_f64(&channel_sums(dims, grad, |i| input[i] - row(2, i)), false)
    }
}

impl InputGradient<'_> {
    pub(crate) fn check(&self, check: &Check, dtype: DType, dims: Dims) -> Result<()> {
        check.span("grad_input", &self.values, dtype, check.dims(dims)?)?;
        self.activation_backward.iter().try_for_each(|step| step.check(check, dtype, dims))
    }

    pub(super) fn store_f64(mut self, dims: Dims, mut grad: Vec<f64>) -> Result<()> {
        if self.accumulate {
            let old = self.values.as_span().to_f64()?;
            grad.iter_mut().zip(old).for_each(|(grad, old)| *grad += old);
        }
        if let Some(activation_backward) = self.activation_backward {
            activation_backward.reference(dims, &mut grad)?;
        }
        self.values.store_f64(&grad, false)
    }
}

/// Applies an [`ActivationBackward`] in a pass of its own.
#[derive(Debug)]
pub struct NormGradientSums<'a> {
    /// The gradient's size.
    pub dims: Dims,
    /// The gradient of the activation's output, changed in place.
    pub grad: SpanMut<'a>,
    /// The norm and its activation.
    pub activation_backward: ActivationBackward<'a>,
}

impl NormGradientSums<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("grad", self.grad.dtype())?;
        check.span("grad", &self.grad, dtype, check.dims(self.dims)?)?;
        self.activation_backward.check(check, dtype, self.dims)
    }

    fn reference(self) -> Result<()> {
        let target = InputGradient {
            values: self.grad,
            accumulate: true,
            activation_backward: Some(self.activation_backward),
        };
        target.store_f64(self.dims, vec![0.0; self.dims.elements()])
    }
}

/// The second half of a norm's backward pass: its parameters' gradients, and the coefficients of
/// its input's.
#[derive(Debug)]
pub struct NormSlopes<'a> {
    /// This rank's [`ActivationBackward::sums`], for the parameters' gradients.
    pub sums: Span<'a>,
    /// Those sums over all pixels that shared the statistics: `sums` again, or the total of all
    /// ranks. `None` if the forward pass used the running statistics.
    pub batch_sums: Option<Span<'a>>,
    /// From [`NormAffine`].
    pub affine: Span<'a>,
    /// The gradient of the learnt scale.
    pub grad_gamma: Option<SpanMut<'a>>,
    /// The gradient of the learnt shift.
    pub grad_beta: Option<SpanMut<'a>>,
    /// Whether to add to the two gradients rather than overwrite them.
    pub accumulate: bool,
    /// `3 * channels` values: all `a`, all `b`, all `c` of [`Operand::NormGradient`](super::Operand).
    pub slopes: SpanMut<'a>,
}

impl NormSlopes<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let channels = self.affine.len() / 4;
        check.f32("affine", self.affine, 4 * channels)?;
        check.f32("sums", self.sums, 2 * channels + 1)?;
        check.f32("batch_sums", self.batch_sums, 2 * channels + 1)?;
        check.f32("grad_gamma", &self.grad_gamma, channels)?;
        check.f32("grad_beta", &self.grad_beta, channels)?;
        check.f32("slopes", &self.slopes, 3 * channels)
    }

    pub(crate) fn reference(mut self) -> Result<()> {
        let (sums, affine) = (self.sums.to_f64()?, self.affine.to_f64()?);
        let batch_sums = self.batch_sums.map(Span::to_f64).transpose()?;
        let mut grad_gamma = self.grad_gamma.map(SpanMut::host::<f32>).transpose()?;
        let mut grad_beta = self.grad_beta.map(SpanMut::host::<f32>).transpose()?;
        let (mut slopes, channels) = (vec![0.0; self.slopes.len()], affine.len() / 4);
        for c in 0..channels {
            let [scale, _, mean, inverse_deviation] =
                [0, 1, 2, 3].map(|i| affine[i * channels + c]);
            let grads = [
                (&mut grad_gamma, (sums[channels + c] * inverse_deviation) as f32),
                (&mut grad_beta, sums[c] as f32),
            ];
            for (target, grad) in grads {
                if let Some(target) = target {
                    target[c] = if self.accumulate { target[c] + grad } else { grad };
                }
            }
            let (by_input, constant) = batch_sums.as_ref().map_or((0.0, 0.0), |sums| {
                let share = -scale / sums[2 * channels];
                let by_input = share * sums[channels + c] * inverse_deviation.powi(2);
                (by_input, share * sums[c] - by_input * mean)
            });
            slopes[c] = scale;
            slopes[channels + c] = by_input;
            slopes[2 * channels + c] = constant;
        }
        self.slopes.store_f64(&slopes, false)
    }
}
