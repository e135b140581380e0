//! A network as plain data: what tracing a definition yields, and what exporters read.

use railkit_kernels::ops::{Activation, ConvShape, Dims, Window};

use crate::Init;

/// The operations of a network for one input size, before any fusion.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Graph {
    /// Each node comes after its inputs. The first is the network's input.
    pub nodes: Vec<Node>,
    /// The named tensors, in order of first use. Layers refer to them by index.
    pub tensors: Vec<Declaration>,
    /// The nodes that the definition returned.
    pub outputs: Vec<usize>,
}

/// One operation and its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// What is computed.
    pub operation: Operation,
    /// The nodes that it reads.
    pub inputs: Vec<usize>,
    /// The result's size.
    pub dims: Dims,
}

/// What a [`Node`] computes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operation {
    /// The images.
    Input,
    /// A convolution or a linear layer.
    Conv(ConvLayer),
    /// A batch norm.
    Norm(NormLayer),
    /// The sum of two inputs.
    Add,
    /// An activation function.
    Activate(Activation),
    /// The largest value in each window.
    MaxPool(Window),
    /// The mean over each whole image.
    AveragePool,
    /// Nearest-neighbour upsampling to the node's size.
    Upsample,
}

/// A convolution's geometry, and the indices of its tensors.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ConvLayer {
    /// The geometry.
    pub shape: ConvShape,
    /// The weights.
    pub weight: usize,
    /// The bias.
    pub bias: Option<usize>,
}

/// A batch norm's settings, and the indices of its tensors.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NormLayer {
    /// The learnt scale.
    pub weight: usize,
    /// The learnt shift.
    pub bias: usize,
    /// The running mean.
    pub mean: usize,
    /// The running variance.
    pub variance: usize,
    /// The number of batches seen.
    pub batches: usize,
    /// A batch's weight in the running statistics.
    pub momentum: f32,
    /// Added to the variance.
    pub eps: f32,
    /// Whether training uses the running statistics too, and leaves them alone.
    pub frozen: bool,
}

/// A named `f32` tensor of a network.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Declaration {
    /// The name in PyTorch's state dict.
    pub name: String,
    /// The shape in PyTorch's state dict.
    pub shape: Vec<usize>,
    /// What changes it.
    pub role: Role,
    /// Its first values.
    pub init: Init,
}

impl Declaration {
    /// The number of values.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The axes of `shape` as they lie in memory, outermost first; empty for row-major.
    /// Convolution weights are channels-last.
    pub fn memory_order(&self) -> &'static [usize] {
        if self.shape.len() == 4 { &[0, 2, 3, 1] } else { &[] }
    }

    /// Reorders values from memory order to the row-major order of `shape`.
    pub(crate) fn to_row_major(&self, values: Vec<f32>) -> Vec<f32> {
        let [_, channels, h, w] = self.shape[..] else { return values };
        let mut result = Vec::with_capacity(values.len());
        for filter in values.chunks_exact(h * w * channels) {
            (0..channels).for_each(|c| result.extend(filter[c..].iter().step_by(channels)));
        }
        result
    }
}

/// What changes a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An optimiser does.
    Trained,
    /// Nothing does, and it gets no gradient.
    Frozen,
    /// The forward pass does: a norm's running mean or variance.
    Statistic,
    /// The forward pass counts it up: a norm's `num_batches_tracked`, an integer in PyTorch.
    Counter,
}
