//! Sums and maxima along axes, and softmax. Sums are `f32` at any precision.

use std::ops::Range;

use railkit_kernels::ops::{self, Reduction};

use super::{Gradients, Primitive, merged};
use crate::Result;
use crate::graph::operation::{Reduce, Softmax};
use crate::graph::{Element, Node, Operation, Tensor};
use crate::program::{Label, Lowered, Lowering};

/// The reduced axis goes; [`unsqueeze`](Self::unsqueeze) puts it back.
impl Tensor {
    /// The sum along an axis.
    pub fn sum(&self, axis: isize) -> Self {
        self.along("sum", Reduction::Sum, axis).squeeze(axis)
    }

    /// The mean along an axis.
    pub fn mean(&self, axis: isize) -> Self {
        self.sum(axis) / self.size(axis) as f32
    }

    /// The largest value along an axis. Equal ones share the gradient, as in `torch.amax`.
    pub fn max(&self, axis: isize) -> Self {
        self.along("max", Reduction::Max, axis).squeeze(axis)
    }

    /// The smallest value along an axis.
    pub fn min(&self, axis: isize) -> Self {
        (-(-self).max(axis)).retyped(self.element())
    }

    /// The sum of all elements, which has no axes.
    pub fn sum_all(&self) -> Self {
        self.reduce(Reduction::Sum, 0..self.shape().len()).reshape(&[])
    }

    /// The mean of all elements.
    pub fn mean_all(&self) -> Self {
        self.sum_all() / self.elements() as f32
    }

    /// Probabilities along an axis.
    pub fn softmax(&self, axis: isize) -> Self {
        if self.is_exporting() {
            return self.attempt(|| {
                let softmax = Operation::Softmax(Softmax { axis: self.axis("softmax", axis)? });
                Some(self.record(softmax, &[self], self.shape(), Element::Float))
            });
        }
        let weights = self.below_top("softmax", axis).exp();
        &weights / weights.along("softmax", Reduction::Sum, axis)
    }

    /// The logarithm of [`Self::softmax`], without its underflow.
    pub fn log_softmax(&self, axis: isize) -> Self {
        let logits = self.below_top("log_softmax", axis);
        &logits - logits.exp().along("log_softmax", Reduction::Sum, axis).log()
    }

    fn below_top(&self, name: &str, axis: isize) -> Self {
        self.cast(Element::Float) - self.along(name, Reduction::Max, axis).detach()
    }

    /// Undoes a broadcast from `shape`, as its gradient does.
    pub(super) fn sum_to(&self, shape: &[usize]) -> Self {
        let (mut sum, new_axes) = (self.clone(), self.shape().len() - shape.len());
        let is_summed = |axis: &usize| *axis < new_axes || shape[axis - new_axes] == 1;
        let axes = Vec::from_iter((0..self.shape().len()).filter(is_summed));
        for run in axes.chunk_by(|a, b| a + 1 == *b) {
            if run.iter().any(|&axis| self.shape()[axis] != 1) {
                sum = sum.reduce(Reduction::Sum, run[0]..run[0] + run.len());
            }
        }
        sum.reshape(shape)
    }

    fn along(&self, name: &str, reduction: Reduction, axis: isize) -> Self {
        self.attempt(|| self.axis(name, axis).map(|axis| self.reduce(reduction, axis..axis + 1)))
    }

    fn reduce(&self, reduction: Reduction, axes: Range<usize>) -> Self {
        let element = if reduction == Reduction::Sum { Element::Float } else { self.element() };
        let mut shape = self.shape().to_vec();
        shape[axes.clone()].fill(1);
        self.record(Operation::Reduce(Reduce { reduction, axes }), &[self], &shape, element)
    }
}

impl Primitive for Reduce {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let (shape, reduction) = (to.shape(node.inputs[0]), self.reduction);
        let (axis, input) = (merged(&shape, self.axes.clone()), to.stored(node.inputs[0])?);
        let output = to.allocate_like(node);
        to.emit(Label::of_shape("reduction", &shape), move |frame| {
            let (input, output) = (frame.read(input)?, frame.write(output)?);
            frame.run(ops::Reduce { axis, reduction, input, output })
        })?;
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], output: &Tensor, grad: &Tensor) -> Gradients {
        vec![Some(match self.reduction {
            Reduction::Sum => grad.expand(inputs[0].shape()),
            Reduction::Max => {
                let is_top = inputs[0].eq(output);
                is_top.where_cond(grad / is_top.reduce(Reduction::Sum, self.axes.clone()), 0.0)
            }
        })]
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::{Int, Ints};
    use crate::onnx::{Export, Exported, Site};

    impl Export for Reduce {
        fn export(&self, to: Site) -> Result<Exported> {
            let (input, axes) = (to.input_floats(0), Vec::from_iter(self.axes.clone()));
            Ok(Exported::floats(match self.reduction {
                Reduction::Sum => to.op("ReduceSum", &[&input, &to.ints(&axes)], &[]),
                Reduction::Max => to.op("ReduceMax", &[&input], &[("axes", Ints(&axes))]),
            }))
        }
    }

    impl Export for Softmax {
        fn export(&self, to: Site) -> Result<Exported> {
            Ok(Exported::floats(to.op(
                "Softmax",
                &[&to.input_floats(0)],
                &[("axis", Int(self.axis))],
            )))
        }
    }
}
