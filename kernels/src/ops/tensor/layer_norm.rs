//! Layer norm over the last axis. The backward pass works the statistics out again, which costs
//! less than a pass over memory.

use crate::ops::Check;
use crate::{Result, Span, SpanMut};

/// `output = gamma * (input - mean) / sqrt(variance + eps) + beta`, for each row.
#[derive(Debug)]
pub struct LayerNorm<'a> {
    /// Rows as long as `gamma`.
    pub input: Span<'a>,
    /// The `f32` scale.
    pub gamma: Span<'a>,
    /// The `f32` shift.
    pub beta: Span<'a>,
    /// Added to the variance.
    pub eps: f32,
    /// The result.
    pub output: SpanMut<'a>,
}

/// Checks what both passes read, and returns the number of elements.
fn check_rows(check: &Check, input: Span, gamma: Span) -> Result<usize> {
    check.that(!gamma.is_empty(), || "the rows are empty".into())?;
    check.f32("gamma", gamma, gamma.len())?;
    check.floats("input", input, input.len().next_multiple_of(gamma.len()))?;
    Ok(input.len())
}

/// The row with mean 0 and variance 1, and the factor that took it there.
fn standardised(row: &[f64], eps: f32) -> (Vec<f64>, f64) {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    let factor = (variance + f64::from(eps)).sqrt().recip();
    (row.iter().map(|x| (x - mean) * factor).collect(), factor)
}

impl LayerNorm<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        check.floats("output", &self.output, check_rows(check, self.input, self.gamma)?)?;
        check.f32("beta", self.beta, self.gamma.len())
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (gamma, beta, mut output) = (self.gamma.to_f64()?, self.beta.to_f64()?, Vec::new());
        for row in self.input.to_f64()?.chunks(gamma.len()) {
            let (row, _) = standardised(row, self.eps);
            output.extend((0..row.len()).map(|c| gamma[c] * row[c] + beta[c]));
        }
        self.output.store_f64(&output, false)
    }
}

/// The gradients of a [`LayerNorm`].
#[derive(Debug)]
pub struct LayerNormBackward<'a> {
    /// The input of the forward pass.
    pub input: Span<'a>,
    /// Its scale.
    pub gamma: Span<'a>,
    /// Its `eps`.
    pub eps: f32,
    /// The gradient of its output.
    pub grad_output: Span<'a>,
    /// The gradient of `input`.
    pub grad_input: SpanMut<'a>,
    /// The gradient of the scale and then that of the shift, as `f32`.
    pub grad_affine: SpanMut<'a>,
}

impl LayerNormBackward<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let len = check_rows(check, self.input, self.gamma)?;
        check.floats("grad_output", self.grad_output, len)?;
        check.floats("grad_input", &self.grad_input, len)?;
        check.f32("grad_affine", &self.grad_affine, 2 * self.gamma.len())
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (input, gamma) = (self.input.to_f64()?, self.gamma.to_f64()?);
        let width = gamma.len();
        let (mut grad_input, mut grad_affine) = (Vec::new(), vec![0.0; 2 * width]);
        for (row, grad) in input.chunks(width).zip(self.grad_output.to_f64()?.chunks(width)) {
            let (row, factor) = standardised(row, self.eps);
            let mean = (0..width).map(|c| grad[c] * gamma[c]).sum::<f64>() / width as f64;
            let along = (0..width).map(|c| grad[c] * gamma[c] * row[c]).sum::<f64>() / width as f64;
            for c in 0..width {
                grad_input.push(factor * (grad[c] * gamma[c] - mean - row[c] * along));
                grad_affine[c] += grad[c] * row[c];
                grad_affine[width + c] += grad[c];
            }
        }
        self.grad_affine.store_f64(&grad_affine, false)?;
        self.grad_input.store_f64(&grad_input, false)
    }
}
