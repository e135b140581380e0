//! Choosing elements by index, and the indices of the largest ones.

use std::fmt::Display;

use railkit_kernels::ops::{self, GatherShape};

use super::{Gradients, Primitive, broadcast, merged, resized};
use crate::Result;
use crate::graph::operation::{Gather, ScatterAdd, TopK};
use crate::graph::{Element, Init, Node, Operation, Tensor, elements};
use crate::program::{Label, Lowered, Lowering};

impl Tensor {
    /// Chooses along `axis`, as `torch.gather` does; the axes before it broadcast. Indices that end
    /// at `axis` choose whole rows: `[n, k]` of them take `[n, k, 4]` from boxes of `[n, m, 4]`.
    pub fn gather(&self, axis: isize, indices: &Self) -> Self {
        self.attempt(|| {
            let (axis, own, given) = (self.axis("gather", axis)?, self.shape(), indices.shape());
            let whole_rows = given.len() == axis + 1;
            let fits =
                whole_rows || (given.len() == own.len() && given[axis + 1..] == own[axis + 1..]);
            let before = fits.then(|| broadcast(&own[..axis], &given[..axis])).flatten();
            self.check(before.is_some(), "gather", || {
                format!("indices of {given:?} do not fit axis {axis} of {own:?}")
            })?;
            self.check(!indices.element().is_float(), "gather", || {
                "the indices are floats; cast them to `Element::Index`".into()
            })?;
            let before = before?;
            let [input, indices] =
                [self, indices].map(|it| it.expand(&[&before, &it.shape()[axis..]].concat()));
            let operation = Operation::Gather(Gather { axis, whole_rows });
            let shape = resized(input.shape(), axis, given[axis]);
            Some(self.record(operation, &[&input, &indices], &shape, self.element()))
        })
    }

    /// The slices along `axis` at these indices, which have one axis.
    pub fn index_select(&self, axis: isize, indices: &Self) -> Self {
        self.attempt(|| {
            let mut shape = vec![1; self.axis("index_select", axis)?];
            shape.push(indices.elements());
            Some(self.gather(axis, &indices.reshape(&shape)))
        })
    }

    /// For each of these indices a row of `NAME.weight`, which has `rows` of `width`.
    pub fn embedding(&self, name: impl Display, rows: usize, width: usize) -> Self {
        let table =
            self.parameter(format_args!("{name}.weight"), &[rows, width], Init::Normal(1.0));
        table.index_select(0, self).reshape(&[self.shape(), &[width]].concat())
    }

    /// The `count` largest values along the last axis, best first, and their indices. Of equal
    /// values the earlier comes first.
    pub fn topk(&self, count: usize) -> (Self, Self) {
        let indices = self.attempt(|| {
            let axis = self.axis("topk", -1)?;
            self.check(count <= self.shape()[axis], "topk", || {
                format!("the last axis of {:?} has no {count} values", self.shape())
            })?;
            let shape = resized(self.shape(), axis, count);
            Some(self.record(Operation::TopK(TopK), &[self], &shape, Element::Index))
        });
        (self.gather(-1, &indices), indices)
    }

    /// The index of the largest value along the last axis, which goes.
    pub fn argmax(&self) -> Self {
        self.topk(1).1.squeeze(-1)
    }
}

impl Gather {
    fn geometry(self, whole: &[usize], chosen: &[usize]) -> GatherShape {
        let Self { axis, whole_rows } = self;
        GatherShape { axis: merged(whole, axis..axis + 1), count: chosen[axis], whole_rows }
    }
}

impl Primitive for Gather {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let shape = self.geometry(&to.shape(node.inputs[0]), &node.shape);
        let [input, indices] = to.stored_inputs(node)?;
        let output = to.allocate_like(node);
        to.emit(Label::of_shape("gather", &node.shape), move |frame| {
            let (input, indices) = (frame.read(input)?, frame.read(indices)?);
            frame.run(ops::Gather { shape, input, indices, output: frame.write(output)? })
        })?;
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        let (operation, whole) = (Operation::ScatterAdd(ScatterAdd(*self)), &inputs[0]);
        vec![Some(grad.record(operation, &[grad, &inputs[1]], whole.shape(), whole.element()))]
    }
}

impl Primitive for ScatterAdd {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let shape = self.0.geometry(&node.shape, &to.shape(node.inputs[0]));
        let [input, indices] = to.stored_inputs(node)?;
        let output = to.allocate_like(node);
        to.emit(Label::of_shape("scatter", &node.shape), move |frame| {
            let (input, indices) = (frame.read(input)?, frame.read(indices)?);
            frame.run(ops::ScatterAdd { shape, input, indices, output: frame.write(output)? })
        })?;
        Ok(output.into())
    }
}

impl Primitive for TopK {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let (shape, axis) = (to.shape(node.inputs[0]), node.shape.len() - 1);
        let (rows, len, count) = (elements(&shape[..axis]), shape[axis], node.shape[axis]);
        let (input, indices) = (to.stored(node.inputs[0])?, to.allocate_like(node));
        to.emit(Label::of_shape("top-k", &shape), move |frame| {
            let (input, indices) = (frame.read(input)?, frame.write(indices)?);
            frame.run(ops::TopK { rows, len, count, input, indices })
        })?;
        Ok(indices.into())
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::Int;
    use crate::onnx::{Export, Exported, Kind, Site};

    impl Export for Gather {
        fn export(&self, to: Site) -> Result<Exported> {
            let (Self { axis, whole_rows }, kind) = (*self, to.kind(0));
            let (input, indices) = (to.input_as(0, kind, false), to.input_as(1, Kind::Int, false));
            let name = if !whole_rows || axis + 1 == to.node.shape.len() {
                to.op("GatherElements", &[&input, &indices], &[("axis", Int(axis))])
            } else if axis == 0 {
                to.op("Gather", &[&input, &indices], &[])
            } else {
                let indices = to.op("Unsqueeze", &[&indices, &to.ints(&[axis + 1])], &[]);
                to.op("GatherND", &[&input, &indices], &[("batch_dims", Int(axis))])
            };
            Ok(Exported { name, kind, channels_first: false })
        }
    }

    impl Export for TopK {
        fn export(&self, to: Site) -> Result<Exported> {
            let count = to.ints(&[to.fixed_size(to.node.shape.len() - 1)?]);
            let [_, name] = to.op_with_results("TopK", &[&to.input_floats(0), &count], &[]);
            Ok(Exported { name, kind: Kind::Int, channels_first: false })
        }
    }
}
