//! The operations as plain data, so that two traces can be compared. `ops/` says what each does.

use std::ops::Range;
use std::sync::Arc;

use railkit_kernels::ops::{
    Activation, Binary, ConvShape, Dims, Reduction, SamplingLevel, Unary, Window,
};

/// The type of a tensor's elements. A result has the later of its operands' types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Element {
    /// True or false, which count as 1 and 0.
    Bool,
    /// A whole number, exact up to 2²⁴.
    Index,
    /// A float of the network's [`Precision`](crate::Precision).
    Activation,
    /// A float that stays `f32` when activations are `bf16`.
    Float,
}

impl Element {
    pub(crate) fn is_float(self) -> bool {
        self >= Self::Activation
    }
}

/// One operation and its result.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub operation: Operation,
    pub inputs: Vec<usize>,
    pub shape: Arc<[usize]>,
    pub element: Element,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Source(Source),
    Pointwise(Function),
    View(View),
    Concat(Concat),
    Reduce(Reduce),
    Softmax(Softmax),
    Gather(Gather),
    ScatterAdd(ScatterAdd),
    TopK(TopK),
    MatMul(MatMul),
    Conv(ConvLayer),
    FoldedConv(FoldedConv),
    Norm(NormLayer),
    Pool(Pool),
    LayerNorm(LayerNorm),
    LayerNormBackward(Backward<LayerNorm>),
    Attention(Attention),
    AttentionBackward(Backward<Attention>),
    Sampling(Sampling),
    SamplingBackward(Backward<Sampling>),
    GridSample(GridSample),
    Custom(Custom),
    Part(Part),
    KnownGradients(KnownGradients),
    SumOverRanks(SumOverRanks),
    SuppressOverlaps(SuppressOverlaps),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Images,
    /// The named tensor with this index.
    Parameter(usize),
    /// The trace's constant with this index. Its values are no part of a plan.
    Constant(usize),
    /// One value everywhere.
    Number(f64),
    /// The random stream with this index.
    Uniform(u32),
    LossScale,
    /// A further input of an exported model.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only exporting reads its name"))]
    Exported(&'static str),
    /// A gradient that fused steps have left in memory.
    Computed,
}

/// An elementwise function. Its inputs broadcast.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    Activate(Activation),
    Select,
}

/// The same elements in another arrangement or type, which the node's own shape and element give.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum View {
    Reshape,
    Expand,
    Permute(Vec<usize>),
    Narrow { axis: usize, start: usize },
    Cast,
    Detach,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Concat {
    pub axis: usize,
}

/// The reduced axes stay, with a size of one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reduce {
    pub reduction: Reduction,
    pub axes: Range<usize>,
}

/// Recorded only for export, since runtimes have an operator for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Softmax {
    pub axis: usize,
}

/// With `whole_rows` the indices have the axes up to `axis` only; otherwise all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gather {
    pub axis: usize,
    pub whole_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ScatterAdd(pub Gather);

/// The indices of the largest values along the last axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TopK;

/// Both factors have the result's leading axes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MatMul {
    pub transposed: [bool; 2],
}

/// A convolution or a linear layer, with the indices of its tensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConvLayer {
    pub window: Window,
    /// `None` if depthwise.
    pub filters: Option<usize>,
    pub weight: usize,
    pub bias: Option<usize>,
    /// Its first filter, if the tensors hold other layers' filters too.
    pub first_filter: Option<usize>,
}

impl ConvLayer {
    /// Its own elements among the `len` of a tensor that has `each` for a filter.
    pub fn own(&self, len: usize, each: usize) -> std::ops::Range<usize> {
        match (self.first_filter, self.filters) {
            (Some(first), Some(filters)) => first * each..(first + filters) * each,
            _ => 0..len,
        }
    }

    pub fn shape(&self, input: Dims) -> ConvShape {
        let Window { size, stride, padding, .. } = self.window;
        let shape = match self.filters {
            Some(filters) => ConvShape::new(input, filters, size),
            None => ConvShape::depthwise(input, size),
        };
        shape.stride(stride).padding(padding)
    }
}

/// Reads feature maps, and the weights and the bias of a convolution. It has no gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FoldedConv {
    pub window: Window,
}

/// A batch norm's settings, and the indices of its tensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NormLayer {
    pub weight: usize,
    pub bias: usize,
    pub mean: usize,
    pub variance: usize,
    pub batches: Option<usize>,
    pub momentum: f32,
    pub eps: f32,
    /// Whether training uses the running statistics too, and leaves them alone.
    pub frozen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pool {
    Max(Window),
    /// The mean over each whole image.
    Average,
    /// Nearest-neighbour upsampling to the node's size.
    Upsample,
}

/// Reads the rows, the scale and the shift.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LayerNorm {
    pub eps: f32,
}

/// Reads queries, keys, values and perhaps a mask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Attention {
    pub heads: usize,
}

/// Reads values, locations and weights.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sampling {
    pub levels: Vec<SamplingLevel>,
}

/// Reads feature maps, and a grid of places from -1 to 1. Recorded only for export.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GridSample;

/// Reads a fused operation's inputs and then its result's gradient. Its results are [`Part`]s.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Backward<T>(pub T);

/// The trace's kernel with this index. Its results are [`Part`]s of these sizes and types.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Custom {
    pub name: &'static str,
    pub kernel: usize,
    pub results: Vec<(usize, Element)>,
}

/// One of several results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Part(pub usize);

/// Reads a loss, and then pairs of a tensor and the scaled loss's gradient for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KnownGradients;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SumOverRanks;

/// Reads scores, boxes and labels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SuppressOverlaps {
    pub classes: usize,
    pub max_iou: f32,
    pub min_score: f32,
}
