//! What a definition records when it is traced.

mod declaration;
mod feed;
mod init;
mod layers;
pub(crate) mod operation;
mod recorder;
mod tensor;
mod trace;

use railkit_kernels::ops::Dims;

pub(crate) use self::declaration::Declarations;
pub use self::declaration::{Declaration, Role};
pub use self::feed::{Feed, Input, Mode};
pub use self::init::Init;
pub use self::layers::{Conv, Freeze, Linear, Norm};
pub use self::operation::Element;
pub(crate) use self::operation::{Node, Operation};
pub(crate) use self::recorder::{Purpose, Recorder};
pub use self::tensor::Tensor;
pub(crate) use self::tensor::{dims_of, elements};
pub(crate) use self::trace::PassData;
pub use self::trace::Trace;
use crate::Result;

/// What a definition does to an input of one size. Nothing is computed.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Each node comes after its inputs. The first is the images.
    pub(crate) nodes: Vec<Node>,
    pub(crate) declarations: std::sync::Arc<Declarations>,
    pub(crate) outputs: Vec<usize>,
}

impl Graph {
    /// Records what `definition` does to an input of `dims`, in evaluation mode.
    pub fn trace(dims: Dims, definition: impl FnOnce(&Tensor) -> Vec<Tensor>) -> Result<Self> {
        Self::record(Recorder::new(Purpose::Evaluation), dims, definition)
    }

    pub(crate) fn record(
        recorder: Recorder,
        dims: Dims,
        definition: impl FnOnce(&Tensor) -> Vec<Tensor>,
    ) -> Result<Self> {
        let images = Tensor::images(recorder, dims);
        Ok(images.finish(&definition(&images))?.0)
    }

    /// The named tensors, in order of first use.
    pub fn tensors(&self) -> &[Declaration] {
        &self.declarations.list
    }

    /// The shapes of what the definition returned.
    pub fn output_shapes(&self) -> Vec<&[usize]> {
        self.outputs.iter().map(|&output| &*self.nodes[output].shape).collect()
    }

    /// The tensors of the last convolution or linear layer on the way to an output, and of any batch
    /// norm after it. Each has one row for each of that layer's channels.
    pub fn last_layer(&self, output: usize) -> Vec<&Declaration> {
        let (mut indices, mut next) = (Vec::new(), self.outputs.get(output));
        while let Some(node) = next.map(|&index| &self.nodes[index]) {
            if let Operation::Conv(conv) = node.operation {
                indices.extend([conv.weight].into_iter().chain(conv.bias));
                break;
            } else if let Operation::Norm(norm) = node.operation {
                indices.extend([norm.weight, norm.bias, norm.mean, norm.variance]);
            }
            next = node.inputs.first();
        }
        indices.into_iter().map(|index| &self.tensors()[index]).collect()
    }

    /// How often each node is read on the way to an output.
    pub(crate) fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        self.outputs.iter().for_each(|&output| uses[output] += 1);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if uses[index] > 0 {
                node.inputs.iter().for_each(|&input| uses[input] += 1);
            }
        }
        uses
    }
}
