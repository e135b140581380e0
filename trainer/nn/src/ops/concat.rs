//! Joining tensors along an axis.

use std::borrow::Borrow;

use railkit_kernels::ops::Dims;

use super::{Gradients, Primitive, merged, resized};
use crate::Result;
use crate::graph::operation::Concat;
use crate::graph::{Node, Operation, Recorder, Tensor};
use crate::program::{Lowered, Lowering};

impl Tensor {
    /// Joins tensors along an axis, as `torch.cat` does.
    pub fn cat(tensors: &[impl Borrow<Self>], axis: isize) -> Self {
        let tensors: Vec<&Self> = tensors.iter().map(Borrow::borrow).collect();
        let Some(&first) = tensors.first() else {
            // The trace that this is used in takes over the error.
            let lone = Self::images(Recorder::default(), Dims::new(1, 1, 1, 1));
            lone.require(false, &"cat", || "there are no tensors".into());
            return lone;
        };
        first.attempt(|| {
            let (axis, mut len, mut element) = (first.axis("cat", axis)?, 0_usize, first.element());
            for tensor in &tensors {
                let size = tensor.shape().get(axis).copied().unwrap_or(0);
                first.check(tensor.shape() == resized(first.shape(), axis, size), "cat", || {
                    let (a, b) = (first.shape(), tensor.shape());
                    format!("the shapes {a:?} and {b:?} differ in more than axis {axis}")
                })?;
                (len, element) = (len.saturating_add(size), element.max(tensor.element()));
            }
            let operation = Operation::Concat(Concat { axis });
            let shape = resized(first.shape(), axis, len);
            (tensors.len() > 1).then(|| first.record(operation, &tensors, &shape, element))
        })
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: isize) -> Self {
        Self::cat(
            &Vec::from_iter(tensors.iter().map(|tensor| tensor.borrow().unsqueeze(axis))),
            axis,
        )
    }

    /// Adds zeros at the start and at the end of an axis.
    pub fn pad(&self, axis: isize, before: usize, after: usize) -> Self {
        self.attempt(|| {
            let at = self.axis("pad", axis)?;
            let zeros = |len: usize| {
                (len > 0).then(|| {
                    self.full(&resized(self.shape(), at, len), 0.0).retyped(self.element())
                })
            };
            let parts = [zeros(before), Some(self.clone()), zeros(after)];
            Some(Self::cat(&Vec::from_iter(parts.into_iter().flatten()), axis))
        })
    }
}

impl Primitive for Concat {
    /// Each input's formula is computed straight into its place.
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let output = to.allocate_like(node);
        let whole = merged(&node.shape, self.axis..self.axis + 1);
        let (pitch, mut start) = (whole.len * whole.inner, 0);
        for &input in &node.inputs {
            let run = to.shape(input)[self.axis] * whole.inner;
            if run > 0 {
                let formula = to.formula(input)?;
                let place = output.part(start, (whole.outer - 1) * pitch + run);
                to.compute(formula, place, Some([run, pitch]))?;
            }
            start += run;
        }
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        let mut end = 0;
        let part = |input: &Tensor| {
            let len = input.shape()[self.axis];
            end += len;
            Some(grad.narrow(self.axis as isize, end - len, len))
        };
        inputs.iter().map(part).collect()
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::Int;
    use crate::onnx::{Export, Exported, Kind, Site};

    impl Export for Concat {
        fn export(&self, to: Site) -> Result<Exported> {
            let (inputs, kind) = (0..to.node.inputs.len(), Kind::of(to.node.element));
            let channels_first = inputs.clone().any(|at| to.is_channels_first(at));
            let parts = Vec::from_iter(inputs.map(|at| to.input_as(at, kind, channels_first)));
            let parts: Vec<_> = parts.iter().map(String::as_str).collect();
            let axis = if channels_first { [0, 2, 3, 1][self.axis] } else { self.axis };
            Ok(Exported {
                name: to.op("Concat", &parts, &[("axis", Int(axis))]),
                kind,
                channels_first,
            })
        }
    }
}
