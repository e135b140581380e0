//! The operations of a [`Tensor`]. Each file has one family's methods and shape rules, its kernel
//! calls, its gradient and its ONNX form. Convolutions, batch norms and pooling run as the fused
//! steps of `plan/`.

mod activation;
mod attention;
mod branches;
mod concat;
mod conv;
mod custom;
mod index;
mod layer_norm;
mod matmul;
mod nms;
mod norm;
mod operand;
mod pointwise;
mod pool;
mod reduce;
mod sampling;
mod source;
mod view;

use railkit_kernels::ops::{Axis, Unary};

pub use self::operand::Operand;
use crate::Result;
use crate::graph::operation::{Function, View};
use crate::graph::{Node, Operation, Tensor, elements};
#[cfg(feature = "onnx")]
use crate::onnx::Export;
use crate::program::{Lowered, Lowering};

pub(crate) trait Primitive {
    /// Emits the kernel calls for `node`, whose inputs are lowered, or leaves it as a formula.
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered>;

    /// The gradient of each input, given that of the output. It is asked of the operations that
    /// [pass gradients](passes_gradients). Only what is needed of the answer gets computed.
    fn gradients(&self, _inputs: &[Tensor], _output: &Tensor, _grad: &Tensor) -> Gradients {
        Vec::new()
    }
}

type Gradients = Vec<Option<Tensor>>;

/// `None` for the operations that run only as fused steps, and for those that are only exported.
pub(crate) fn primitive(operation: &Operation) -> Option<&dyn Primitive> {
    use Operation::*;
    Some(match operation {
        Source(it) => it,
        Pointwise(it) => it,
        View(it) => it,
        Concat(it) => it,
        Reduce(it) => it,
        Gather(it) => it,
        ScatterAdd(it) => it,
        TopK(it) => it,
        MatMul(it) => it,
        FoldedConv(it) => it,
        LayerNorm(it) => it,
        LayerNormBackward(it) => it,
        Attention(it) => it,
        AttentionBackward(it) => it,
        Sampling(it) => it,
        SamplingBackward(it) => it,
        Custom(it) => it,
        Part(it) => it,
        KnownGradients(it) => it,
        SumOverRanks(it) => it,
        SuppressOverlaps(it) => it,
        Conv(_) | Norm(_) | Pool(_) | Softmax(_) | GridSample(_) => return None,
    })
}

/// `None` for what only training records, and for what gives way to its plain definition.
#[cfg(feature = "onnx")]
pub(crate) fn exporter(operation: &Operation) -> Option<&dyn Export> {
    use Operation::*;
    Some(match operation {
        Source(it) => it,
        Pointwise(it) => it,
        View(it) => it,
        Concat(it) => it,
        Reduce(it) => it,
        Softmax(it) => it,
        Gather(it) => it,
        TopK(it) => it,
        MatMul(it) => it,
        Conv(it) => it,
        FoldedConv(it) => it,
        GridSample(it) => it,
        Norm(it) => it,
        Pool(it) => it,
        LayerNorm(it) => it,
        SuppressOverlaps(it) => it,
        ScatterAdd(_) | LayerNormBackward(_) | Attention(_) | AttentionBackward(_)
        | Sampling(_) | SamplingBackward(_) | Custom(_) | Part(_) | KnownGradients(_)
        | SumOverRanks(_) => return None,
    })
}

/// Whether a gradient flows from `node` to its inputs.
pub(crate) fn passes_gradients(node: &Node) -> bool {
    use Operation as Op;
    node.element.is_float()
        && match node.operation {
            Op::View(View::Detach) | Op::Pointwise(Function::Unary(Unary::Floor)) => false,
            Op::Pointwise(_)
            | Op::View(_)
            | Op::Concat(_)
            | Op::Reduce(_)
            | Op::Gather(_)
            | Op::MatMul(_)
            | Op::Conv(_)
            | Op::Norm(_)
            | Op::Pool(_)
            | Op::LayerNorm(_)
            | Op::Attention(_)
            | Op::Sampling(_)
            | Op::KnownGradients(_) => true,
            Op::Source(_)
            | Op::Softmax(_)
            | Op::FoldedConv(_)
            | Op::GridSample(_)
            | Op::ScatterAdd(_)
            | Op::TopK(_)
            | Op::LayerNormBackward(_)
            | Op::AttentionBackward(_)
            | Op::SamplingBackward(_)
            | Op::Custom(_)
            | Op::Part(_)
            | Op::SumOverRanks(_)
            | Op::SuppressOverlaps(_) => false,
        }
}

/// The axes `axes` of `shape` as one.
fn merged(shape: &[usize], axes: std::ops::Range<usize>) -> Axis {
    let [outer, len, inner] = [0..axes.start, axes.clone(), axes.end..shape.len()];
    let [outer, len, inner] = [outer, len, inner].map(|axes| elements(&shape[axes]));
    Axis { outer, len, inner }
}

/// `shape` with another size along `axis`.
fn resized(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    let mut shape = shape.to_vec();
    shape[axis] = len;
    shape
}

/// The shape that both broadcast to, by NumPy's rules.
fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*size, other) {
            (1, _) => *size = other,
            (_, 1) => {}
            (own, _) if own == other => {}
            _ => return None,
        }
    }
    Some(shape)
}
