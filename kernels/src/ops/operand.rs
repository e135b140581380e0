use super::{Check, Dims};
use crate::{Buffer, DType, Element, Result, Span};

/// The function applied after a norm or a bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `min(max(x, 0), 6)`.
    Relu6,
}

impl Activation {
    /// Each activation clamps to these bounds. NaN passes through, so that divergence shows.
    pub fn bounds(self) -> (f32, f32) {
        match self {
            Self::Identity => (f32::NEG_INFINITY, f32::INFINITY),
            Self::Relu => (0.0, f32::INFINITY),
            Self::Relu6 => (0.0, 6.0),
        }
    }

    pub(crate) fn apply(self, value: f64) -> f64 {
        let (low, high) = self.bounds();
        value.clamp(low.into(), high.into())
    }

    /// The gradient before the activation; `value` is its input or its output.
    pub(crate) fn gate(self, value: f64, grad: f64) -> f64 {
        let (low, high) = self.bounds();
        if value <= low.into() || value >= high.into() { 0.0 } else { grad }
    }
}

/// Feature maps that an operation reads, perhaps with a batch norm still to be applied on the way.
/// That saves writing the normalised maps, or their gradient, to memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand<'a> {
    /// The values as they are.
    Plain(Span<'a>),
    /// `activation(scale * input + shift)`.
    Normalised {
        /// The norm's input.
        input: Span<'a>,
        /// From [`NormAffine`](super::NormAffine).
        affine: Span<'a>,
        /// Applied last.
        activation: Activation,
    },
    /// The gradient of a norm's input, `a * grad + b * input + c`.
    NormGradient {
        /// The gradient of the norm's output, after its [`ActivationBackward`](super::ActivationBackward).
        grad: Span<'a>,
        /// The norm's input.
        input: Span<'a>,
        /// From [`NormSlopes`](super::NormSlopes).
        slopes: Span<'a>,
    },
}

impl Operand<'_> {
    /// The type of the feature maps.
    pub fn dtype(&self) -> DType {
        let (Self::Plain(input)
        | Self::Normalised { input, .. }
        | Self::NormGradient { input, .. }) = self;
        input.dtype()
    }

    pub(crate) fn check(
        &self,
        check: &Check,
        name: &'static str,
        dtype: DType,
        dims: Dims,
    ) -> Result<()> {
        let len = check.dims(dims)?;
        match *self {
            Self::Plain(values) => check.span(name, values, dtype, len),
            Self::Normalised { input, affine, .. } => {
                check.span(name, input, dtype, len)?;
                check.f32("affine", affine, 4 * dims.c)
            }
            Self::NormGradient { grad, input, slopes } => {
                check.span(name, grad, dtype, len)?;
                check.span("the norm's input", input, dtype, len)?;
                check.f32("slopes", slopes, 3 * dims.c)
            }
        }
    }

    pub(crate) fn to_f64(self, channels: usize) -> Result<Vec<f64>> {
        let row = |table: &[f64], row: usize, i: usize| table[row * channels + i % channels];
        Ok(match self {
            Self::Plain(values) => values.to_f64()?,
            Self::Normalised { input, affine, activation } => {
                let (input, k) = (input.to_f64()?, affine.to_f64()?);
                let value = |i| activation.apply(row(&k, 0, i) * input[i] + row(&k, 1, i));
                (0..input.len()).map(value).collect()
            }
            Self::NormGradient { grad, input, slopes } => {
                let (grad, input, k) = (grad.to_f64()?, input.to_f64()?, slopes.to_f64()?);
                let value = |i| row(&k, 0, i) * grad[i] + row(&k, 1, i) * input[i] + row(&k, 2, i);
                (0..input.len()).map(value).collect()
            }
        })
    }
}

impl<'a> From<Span<'a>> for Operand<'a> {
    fn from(values: Span<'a>) -> Self {
        Self::Plain(values)
    }
}

impl<'a> From<&'a Buffer> for Operand<'a> {
    fn from(values: &'a Buffer) -> Self {
        Self::Plain(values.into())
    }
}

impl<'a, T: Element> From<&'a [T]> for Operand<'a> {
    fn from(values: &'a [T]) -> Self {
        Self::Plain(values.into())
    }
}
