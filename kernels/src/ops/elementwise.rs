//! Operations in which each output element depends on the input elements at its own index.

use super::{Activation, Check, Dims, Operand};
use crate::{DType, Result, Span, SpanMut};

operations!(ElementwiseKernels {
    combine: Combine<'_>,
    clamp_backward: ClampBackward<'_>,
    convert: Convert<'_>,
    zero: Zero<'_>,
    normalise_pixels: NormalisePixels<'_>,
});

/// `output = activation(input + residual)`, which also writes out any pending [`Operand`].
#[derive(Debug)]
pub struct Combine<'a> {
    /// The size of all three.
    pub dims: Dims,
    /// The first term.
    pub input: Operand<'a>,
    /// The second term.
    pub residual: Option<Operand<'a>>,
    /// Applied to the sum.
    pub activation: Activation,
    /// The result.
    pub output: SpanMut<'a>,
}

impl Combine<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("input", self.input.dtype())?;
        self.input.check(check, "input", dtype, self.dims)?;
        self.residual.map_or(Ok(()), |term| term.check(check, "residual", dtype, self.dims))?;
        check.span("output", &self.output, dtype, self.dims.elements())
    }

    fn reference(mut self) -> Result<()> {
        let mut values = self.input.to_f64(self.dims.c)?;
        if let Some(residual) = self.residual {
            values.iter_mut().zip(residual.to_f64(self.dims.c)?).for_each(|(a, b)| *a += b);
        }
        values.iter_mut().for_each(|value| *value = self.activation.apply(*value));
        self.output.store_f64(&values, false)
    }
}

/// Zeroes a gradient where an activation clamped. After a norm, an
/// [`ActivationBackward`](super::ActivationBackward) does this.
#[derive(Debug)]
pub struct ClampBackward<'a> {
    /// The activation.
    pub activation: Activation,
    /// Its output.
    pub output: Span<'a>,
    /// The gradient, changed in place.
    pub grad: SpanMut<'a>,
}

impl ClampBackward<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("output", self.output.dtype())?;
        check.span("output", self.output, dtype, self.output.len())?;
        check.span("grad", &self.grad, dtype, self.output.len())
    }

    fn reference(mut self) -> Result<()> {
        let pairs = self.output.to_f64()?.into_iter().zip(self.grad.as_span().to_f64()?);
        let grad: Vec<_> = pairs.map(|(value, grad)| self.activation.gate(value, grad)).collect();
        self.grad.store_f64(&grad, false)
    }
}

/// `output = input` or `output += input`, between any two of `f32` and `bf16`.
#[derive(Debug)]
pub struct Convert<'a> {
    /// The source.
    pub input: Span<'a>,
    /// The target.
    pub output: SpanMut<'a>,
    /// Whether to add to `output` rather than overwrite it.
    pub accumulate: bool,
}

impl Convert<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        check.floats("input", self.input, self.input.len())?;
        check.floats("output", &self.output, self.input.len())
    }

    fn reference(mut self) -> Result<()> {
        self.output.store_f64(&self.input.to_f64()?, self.accumulate)
    }
}

/// Sets elements of any type to zero.
#[derive(Debug)]
pub struct Zero<'a>(pub SpanMut<'a>);

impl Zero<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        check.span("output", &self.0, self.0.dtype(), self.0.len())
    }

    fn reference(self) -> Result<()> {
        self.0.bytes().host::<u8>()?.fill(0);
        Ok(())
    }
}

/// Turns `u8` RGB pixels into a network's input: `output = scale * pixel + shift`.
#[derive(Debug)]
pub struct NormalisePixels<'a> {
    /// Three bytes per pixel.
    pub pixels: Span<'a>,
    /// A factor per colour.
    pub scale: [f32; 3],
    /// A term per colour.
    pub shift: [f32; 3],
    /// The result.
    pub output: SpanMut<'a>,
}

impl NormalisePixels<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let len = self.pixels.len().next_multiple_of(3);
        check.span("pixels", self.pixels, DType::U8, len)?;
        check.floats("output", &self.output, len)
    }

    fn reference(mut self) -> Result<()> {
        let value = |(i, &byte): (usize, &u8)| {
            f64::from(self.scale[i % 3]) * f64::from(byte) + f64::from(self.shift[i % 3])
        };
        let values: Vec<_> = self.pixels.host::<u8>()?.iter().enumerate().map(value).collect();
        self.output.store_f64(&values, false)
    }
}
