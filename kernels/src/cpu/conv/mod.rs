//! Chooses the algorithm for a convolution. The choice depends on its shape alone.

mod depthwise;
mod direct;
mod direct_weights;
mod filters;
pub(super) mod sweep;
mod winograd;

use depthwise::Depthwise;
use direct::Panels;
use direct_weights::WeightGradient;
use filters::Filters;
use sweep::Sweep;
use winograd::Winograd;

use super::Cpu;
use super::patch::flat;
use super::simd::Simd;
use super::sink::{Epilogue, Sink};
use super::source::Source;
use super::sums::WeightSums;
use super::workers::Workers;
use crate::ops::{ConvBackward, ConvForward, ConvKernels, ConvShape, Operand, Window};
use crate::{DType, Result, SpanMut};

impl ConvKernels for Cpu {
    fn conv_forward(&self, operation: ConvForward) -> Result<()> {
        with_simd!(self, |simd| forward(simd, &self.workers, operation))
    }

    fn conv_backward(&self, mut operation: ConvBackward) -> Result<()> {
        if let Some(grad_bias) = operation.grad_bias.take() {
            let (dims, grad) = (operation.shape.output(), operation.grad_output);
            self.bias_gradient(dims, grad, grad_bias, operation.accumulate)?;
        }
        if operation.grad_input.is_none() && operation.grad_weights.is_none() {
            return Ok(());
        }
        with_simd!(self, |simd| backward(simd, &self.workers, operation))
    }
}

/// A 1x1 layer does not care where rows and images end.
fn flattened(mut shape: ConvShape) -> ConvShape {
    if shape.window == Window::new(1, 1, 0) {
        shape.input = flat(shape.input);
    }
    shape
}

/// bf16 activations are multiplied as bf16 where the processor can, except by Winograd,
/// whose points would round five times worse than the pixels do.
fn pairs<S: Simd>(simd: S, input: Operand) -> Option<S::Pairs> {
    simd.pairs().filter(|_| input.dtype() == DType::Bf16)
}

fn forward<S: Simd>(simd: S, workers: &Workers, operation: ConvForward) -> Result<()> {
    let declined = with_float!(operation.input.dtype(), |T| depthwise::forward::try_run::<S, T>(
        simd, workers, operation
    ));
    let Some(operation) = declined? else { return Ok(()) };
    let ConvForward { scale, bias, residual, activation, output, sums, .. } = operation;
    let (shape, pairs) = (flattened(operation.shape), pairs(simd, operation.input));
    let (source, target) = (Source::new(operation.input, shape.input)?, shape.output());
    let filters =
        Filters { values: operation.weights.host()?, dims: shape.weights(), backward: false };
    let epilogue = Epilogue { scale, bias, residual, activation };
    let sink = |slots| Sink::forward(workers, (target, slots), output, epilogue, sums);

    if shape.depthwise {
        let plan = Depthwise::forward(shape);
        plan.run(simd, workers, (source, filters.values), Some(sink(plan.groups)?), None)
    } else if let Some(plan) = Winograd::new(shape, false) {
        plan.run(simd, workers, (source, filters), Some(sink(plan.slots())?), None)
    } else {
        let sweep = Sweep::forward(shape.window);
        let tiling =
            direct::tiling(target, 1, source.dims.c * shape.window.stride.pow(2) + target.c);
        let panels = Panels::pack((simd, pairs), workers, filters, (&sweep, tiling.groups()))?;
        direct::convolve(simd, workers, (source, &panels), tiling, sink(tiling.groups())?)
    }
}

fn backward<S: Simd>(simd: S, workers: &Workers, operation: ConvBackward) -> Result<()> {
    let declined = with_float!(operation.input.dtype(), |T| depthwise::backward::try_run::<S, T>(
        simd, workers, operation
    ));
    let Some(operation) = declined? else { return Ok(()) };
    let ConvBackward { grad_input, grad_weights, accumulate, .. } = operation;
    let (shape, pairs) = (flattened(operation.shape), pairs(simd, operation.input));
    let input = Source::new(operation.input, shape.input)?;
    let grad = Source::new(operation.grad_output, shape.output())?;
    let filters =
        Filters { values: operation.weights.host()?, dims: shape.weights(), backward: true };
    let grad_weights = grad_weights.map(SpanMut::host).transpose()?;
    let wants_both = grad_input.is_some() && grad_weights.is_some();
    let sink =
        |slots| grad_input.map(|to| Sink::backward(workers, (shape.input, slots), to)).transpose();
    let sums = |groups| {
        grad_weights.map(|to| WeightSums::new(workers, to, groups, accumulate)).transpose()
    };

    if shape.depthwise {
        let plan = Depthwise::backward(shape);
        let weight_grad = sums(plan.groups)?.map(|sums| (input, sums));
        return plan.run(simd, workers, (grad, filters.values), sink(plan.groups)?, weight_grad);
    }
    if let Some(plan) = Winograd::new(shape, true) {
        let weight_grad = sums(plan.groups())?.map(|sums| (input, sums));
        return plan.run(simd, workers, (grad, filters), sink(plan.slots())?, weight_grad);
    }

    let (plan, sweep) = (WeightGradient::new(shape), Sweep::backward(shape.window));
    let (fuse, stride) = (wants_both && plan.can_fuse(), shape.window.stride);
    let tiling =
        direct::tiling(shape.input, stride, shape.input.c * stride * stride + shape.filters);
    let groups = if fuse { plan.groups } else { tiling.groups() };
    let pack = |_| Panels::pack((simd, pairs), workers, filters, (&sweep, groups));
    let sink = sink(groups)?;
    let panels = sink.as_ref().map(pack).transpose()?;
    if let Some(sums) = sums(plan.groups)? {
        let fused = panels.as_ref().zip(sink.as_ref()).filter(|_| fuse);
        plan.run((simd, pairs), workers, (input, grad), sums, fused)?;
    }
    match panels.zip(sink) {
        Some((_, sink)) if fuse => sink.finish(simd),
        Some((panels, sink)) => direct::convolve(simd, workers, (grad, &panels), tiling, sink)?,
        None => {}
    }
    Ok(())
}
