//! Products of two computed matrices. A product with weights is a linear layer.

use railkit_kernels::ops::{self, MatMulShape};

use super::{Gradients, Primitive, broadcast};
use crate::Result;
use crate::graph::operation::{MatMul, View};
use crate::graph::{Node, Operation, Tensor, elements};
use crate::program::{Label, Lowered, Lowering};

/// A stack of matrices, and whether they are to be transposed.
type Factor<'a> = (&'a Tensor, bool);

impl Tensor {
    /// The matrix product over the last two axes. The axes before them broadcast.
    pub fn matmul(&self, other: &Self) -> Self {
        self.attempt(|| {
            let (a, b) = (self.shape(), other.shape());
            let stack = match (a, b) {
                ([left @ .., _, depth], [right @ .., rows, _]) if depth == rows => {
                    broadcast(left, right)
                }
                _ => None,
            };
            self.check(stack.is_some(), "matmul", || {
                format!("the shapes {a:?} and {b:?} make no matrix product")
            })?;
            if let ([_, _, _, ..], &[_, columns]) = (a, b) {
                let rows = &a[..a.len() - 1];
                return Some(
                    self.flatten(0, -2).matmul(other).reshape(&[rows, &[columns]].concat()),
                );
            }
            let stack = stack?;
            let [left, right] = [self, other].map(|factor| {
                let (factor, is_transposed) = factor.untransposed();
                let matrix = &factor.shape()[factor.shape().len() - 2..];
                (factor.floats().expand(&[&stack, matrix].concat()), is_transposed)
            });
            Some(product((&left.0, left.1), (&right.0, right.1)))
        })
    }

    /// The kernel reads a transposed matrix where it lies.
    fn untransposed(&self) -> (Self, bool) {
        let rank = self.shape().len();
        let swap =
            Operation::View(View::Permute((0..rank - 2).chain([rank - 1, rank - 2]).collect()));
        let node =
            self.recorder().nodes.get(self.node).filter(|node| node.operation == swap).cloned();
        node.map_or((self.clone(), false), |node| (self.at(node.inputs[0]), true))
    }
}

fn product((left, left_turned): Factor, (right, right_turned): Factor) -> Tensor {
    let rank = left.shape().len();
    let mut shape = left.shape()[..rank - 2].to_vec();
    shape.push(left.shape()[rank - 2 + usize::from(left_turned)]);
    shape.push(right.shape()[rank - 1 - usize::from(right_turned)]);
    let operation = Operation::MatMul(MatMul { transposed: [left_turned, right_turned] });
    left.record(operation, &[left, right], &shape, left.element().max(right.element()))
}

impl Primitive for MatMul {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let (axis, transposed) = (node.shape.len() - 2, self.transposed);
        let batch = elements(&node.shape[..axis]);
        let rows = node.shape[axis];
        let columns = node.shape[axis + 1];
        let depth = to.shape(node.inputs[0])[axis + usize::from(!transposed[0])];
        let shape = MatMulShape { batch, rows, depth, columns, transposed };
        let [left, right] = to.stored_inputs(node)?;
        let output = to.allocate_like(node);
        let label = Label::of_shape("matrix product", &[batch, rows, depth, columns]);
        to.emit(label.counting(output.len.saturating_mul(depth)), move |frame| {
            let (left, right) = (frame.read(left)?, frame.read(right)?);
            frame.run(ops::MatMul { shape, left, right, output: frame.write(output)? })
        })?;
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        let (a, b, [a_turned, b_turned]) = (&inputs[0], &inputs[1], self.transposed);
        let of_a = match a_turned {
            false => product((grad, false), (b, !b_turned)),
            true => product((b, b_turned), (grad, true)),
        };
        let of_b = match b_turned {
            false => product((a, !a_turned), (grad, false)),
            true => product((grad, true), (a, a_turned)),
        };
        vec![Some(of_a), Some(of_b)]
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::Ints;
    use crate::onnx::{Export, Exported, Site};

    impl Export for MatMul {
        fn export(&self, to: Site) -> Result<Exported> {
            let rank = to.node.shape.len();
            let swap = Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2]));
            let [left, right] = [0, 1].map(|at| match self.transposed[at] {
                true => to.op("Transpose", &[&to.input_floats(at)], &[("perm", Ints(&swap))]),
                false => to.input_floats(at),
            });
            Ok(Exported::floats(to.op("MatMul", &[&left, &right], &[])))
        }
    }
}
