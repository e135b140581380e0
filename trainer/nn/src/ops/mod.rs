//! The operations of a [`Tensor`]. Each file has one family's methods and shape rules, its kernel
//! calls, its gradient and its ONNX form. Convolutions, batch norms and pooling run as the fused
//! steps of `plan/`.

mod activation;
mod arithmetic;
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

/// Writes the three functions that ask the table below.
macro_rules! operations {
    (@if true $it:ident) => { Some($it) };
    (@if false $it:ident) => { None };
    ($($variant:ident $lowers:tt $exports:tt $passes:tt)*) => {
        /// `None` for the operations that run only as fused steps, and for those that are only exported.
        pub(crate) fn primitive(operation: &Operation) -> Option<&dyn Primitive> {
            match operation {
                $(Operation::$variant(_it) => operations!(@if $lowers _it),)*
            }
        }

        /// `None` for what only training records, and for what gives way to its plain definition.
        #[cfg(feature = "onnx")]
        pub(crate) fn exporter(operation: &Operation) -> Option<&dyn Export> {
            match operation {
                $(Operation::$variant(_it) => operations!(@if $exports _it),)*
            }
        }

        fn is_differentiable(operation: &Operation) -> bool {
            match operation {
                $(Operation::$variant(_) => $passes,)*
            }
        }
    };
}

operations! {
    //                 primitive  exported  differentiable
    Source             true       true      false
    Pointwise          true       true      true
    View               true       true      true
    Concat             true       true      true
    Reduce             true       true      true
    Softmax            false      true      false
    Gather             true       true      true
    ScatterAdd         true       false     false
    TopK               true       true      false
    MatMul             true       true      true
    Conv               false      true      true
    FoldedConv         true       true      false
    Norm               false      true      true
    Pool               false      true      true
    LayerNorm          true       true      true
    LayerNormBackward  true       false     false
    Attention          true       false     true
    AttentionBackward  true       false     false
    Sampling           true       false     true
    SamplingBackward   true       false     false
    GridSample         false      true      false
    Custom             true       false     false
    Part               true       false     false
    KnownGradients     true       false     true
    SumOverRanks       true       false     false
    SuppressOverlaps   true       true      false
}

/// Whether a gradient flows from `node` to its inputs.
pub(crate) fn passes_gradients(node: &Node) -> bool {
    let stops = matches!(
        node.operation,
        Operation::View(View::Detach) | Operation::Pointwise(Function::Unary(Unary::Floor))
    );
    node.element.is_float() && is_differentiable(&node.operation) && !stops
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
