//! Convolution, with the steps around it that are free while its results are in cache.

use super::norm::channel_sums;
use super::{Activation, Check, ConvShape, InputGradient, Operand};
use crate::{Result, Span, SpanMut};

operations!(ConvKernels { conv_forward: ConvForward<'_>, conv_backward: ConvBackward<'_> });

/// `output = activation(scale * conv(input) + bias + residual)`.
///
/// In training only `sums` is set, for the norm that follows. In evaluation `scale` and `bias` are
/// the first two rows of that norm's affine, which folds it in.
#[derive(Debug)]
#[non_exhaustive]
pub struct ConvForward<'a> {
    /// The geometry.
    pub shape: ConvShape,
    /// The input. Padding is zero after any pending norm.
    pub input: Operand<'a>,
    /// The weights, always `f32`; with `bf16` activations a device may round them.
    pub weights: Span<'a>,
    /// A factor per filter.
    pub scale: Option<Span<'a>>,
    /// A term per filter.
    pub bias: Option<Span<'a>>,
    /// A term per output element.
    pub residual: Option<Span<'a>>,
    /// Applied last.
    pub activation: Activation,
    /// The result.
    pub output: SpanMut<'a>,
    /// The output's [`NormSums`](super::NormSums).
    pub sums: Option<SpanMut<'a>>,
}

impl<'a> ConvForward<'a> {
    /// The convolution alone.
    pub fn new(
        shape: ConvShape,
        input: impl Into<Operand<'a>>,
        weights: impl Into<Span<'a>>,
        output: impl Into<SpanMut<'a>>,
    ) -> Self {
        Self {
            shape,
            input: input.into(),
            weights: weights.into(),
            scale: None,
            bias: None,
            residual: None,
            activation: Activation::Identity,
            output: output.into(),
            sums: None,
        }
    }

    fn check(&self, check: &Check) -> Result<()> {
        self.shape.check(check)?;
        let (dtype, output) = (check.float("input", self.input.dtype())?, self.shape.output());
        self.input.check(check, "input", dtype, self.shape.input)?;
        check.f32("weights", self.weights, self.shape.weights().elements())?;
        check.f32("scale", self.scale, output.c)?;
        check.f32("bias", self.bias, output.c)?;
        check.span("residual", self.residual, dtype, output.elements())?;
        check.span("output", &self.output, dtype, output.elements())?;
        check.f32("sums", &self.sums, 2 * output.c + 1)
    }

    fn reference(mut self) -> Result<()> {
        let dims = self.shape.output();
        let (input, weights) = (self.input.to_f64(self.shape.input.c)?, self.weights.to_f64()?);
        let mut output = vec![0.0; dims.elements()];
        for_each_product(&self.shape, |x, w, y| output[y] += input[x] * weights[w]);

        let or = |span: Option<Span>, neutral: f64| span.map_or(Ok(vec![neutral]), Span::to_f64);
        let (scale, bias) = (or(self.scale, 1.0)?, or(self.bias, 0.0)?);
        let residual = or(self.residual, 0.0)?;
        for (i, value) in output.iter_mut().enumerate() {
            let [scale, bias, residual] = [&scale, &bias, &residual].map(|all| all[i % all.len()]);
            *value = self.activation.apply(scale * *value + bias + residual);
        }
        if let Some(mut sums) = self.sums {
            sums.store_f64(&channel_sums(dims, &output, |i| output[i]), false)?;
        }
        self.output.store_f64(&output, false)
    }
}

/// Those gradients of `conv(input) + bias` that are asked for.
#[derive(Debug)]
#[non_exhaustive]
pub struct ConvBackward<'a> {
    /// The geometry.
    pub shape: ConvShape,
    /// The input of the forward pass.
    pub input: Operand<'a>,
    /// The weights of the forward pass.
    pub weights: Span<'a>,
    /// The gradient of the output.
    pub grad_output: Operand<'a>,
    /// The gradient of `input`, after any pending norm and activation.
    pub grad_input: Option<InputGradient<'a>>,
    /// The gradient of the weights.
    pub grad_weights: Option<SpanMut<'a>>,
    /// The gradient of the bias.
    pub grad_bias: Option<SpanMut<'a>>,
    /// Whether to add to `grad_weights` and `grad_bias` rather than overwrite them.
    pub accumulate: bool,
}

impl<'a> ConvBackward<'a> {
    /// Asks for no gradient yet.
    pub fn new(
        shape: ConvShape,
        input: impl Into<Operand<'a>>,
        weights: impl Into<Span<'a>>,
        grad_output: impl Into<Operand<'a>>,
    ) -> Self {
        Self {
            shape,
            input: input.into(),
            weights: weights.into(),
            grad_output: grad_output.into(),
            grad_input: None,
            grad_weights: None,
            grad_bias: None,
            accumulate: false,
        }
    }

    fn check(&self, check: &Check) -> Result<()> {
        self.shape.check(check)?;
        let dtype = check.float("input", self.input.dtype())?;
        let weights = self.shape.weights().elements();
        self.input.check(check, "input", dtype, self.shape.input)?;
        self.grad_output.check(check, "grad_output", dtype, self.shape.output())?;
        check.f32("weights", self.weights, weights)?;
        check.f32("grad_weights", &self.grad_weights, weights)?;
        check.f32("grad_bias", &self.grad_bias, self.shape.filters)?;
        self.grad_input.as_ref().map_or(Ok(()), |grad| grad.check(check, dtype, self.shape.input))
    }

    fn reference(self) -> Result<()> {
        let shape = self.shape;
        let (input, weights) = (self.input.to_f64(shape.input.c)?, self.weights.to_f64()?);
        let grad = self.grad_output.to_f64(shape.filters)?;
        let (mut grad_input, mut grad_weights) = (vec![0.0; input.len()], vec![0.0; weights.len()]);
        for_each_product(&shape, |x, w, y| {
            grad_input[x] += grad[y] * weights[w];
            grad_weights[w] += grad[y] * input[x];
        });
        if let Some(mut target) = self.grad_weights {
            target.store_f64(&grad_weights, self.accumulate)?;
        }
        if let Some(mut target) = self.grad_bias {
            let sums = channel_sums(shape.output(), &grad, |_| 0.0);
            target.store_f64(&sums[..shape.filters], self.accumulate)?;
        }
        self.grad_input.map_or(Ok(()), |target| target.store_f64(shape.input, grad_input))
    }
}

/// Visits the input, weight and output index of every product in a convolution.
fn for_each_product(shape: &ConvShape, mut visit: impl FnMut(usize, usize, usize)) {
    let weights = shape.weights();
    for (pixel, position) in shape.output().positions().enumerate() {
        for (tap, source) in shape.window.taps(shape.input, position) {
            for filter in 0..shape.filters {
                let x = source * shape.input.c + if shape.depthwise { filter } else { 0 };
                let w = (filter * weights.h * weights.w + tap) * weights.c;
                (0..weights.c).for_each(|c| visit(x + c, w + c, pixel * shape.filters + filter));
            }
        }
    }
}
