//! The three exchangeable parts of a [`VisionTask`](crate::VisionTask).

use railkit_collective::Collective;
use railkit_kernels::{Span, SpanMut};
use railkit_nn::graph::Operation;
#[cfg(feature = "onnx")]
use railkit_nn::onnx::{Builder, Maps};
use railkit_nn::{Graph, Output, OutputGradient, Runner, Tensor};
use railkit_vision::{Batch, Predictions, Size};

use crate::{Pretrained, Result, Staging};

/// A whole network, from RGB images to the outputs that a criterion and a postprocessor read.
pub trait Architecture: Send + Sync {
    /// Defines the network.
    fn outputs(&self, images: &Tensor) -> Vec<Tensor>;

    /// What an exported model calls the outputs.
    fn output_names(&self) -> &[&str] {
        &[]
    }

    /// How a file of the backbone's weights loads into this network.
    fn pretrained(&self) -> Option<Pretrained> {
        None
    }

    /// The names of the tensors in `graph`, this network's, whose first axis has a row for each class.
    /// Fine-tuning keeps the rows of known classes, and starts the others afresh.
    ///
    /// By default they are those of the first output's last convolution or linear layer, and of any
    /// norm after it.
    fn class_tensors(&self, graph: &Graph) -> Vec<String> {
        let (mut indices, mut next) = (Vec::new(), graph.outputs.first());
        while let Some(node) = next.and_then(|&index| graph.nodes.get(index)) {
            match node.operation {
                Operation::Conv(conv) => {
                    indices.extend([conv.weight].into_iter().chain(conv.bias));
                    break;
                }
                Operation::Norm(norm) => {
                    indices.extend([norm.weight, norm.bias, norm.mean, norm.variance])
                }
                _ => {}
            }
            next = node.inputs.first();
        }
        indices
            .into_iter()
            .filter_map(|index| Some(graph.tensors.get(index)?.name.clone()))
            .collect()
    }
}

/// What a [`Criterion`] works on.
#[non_exhaustive]
pub struct Loss<'a> {
    /// Runs the operations.
    pub runner: &'a Runner,
    /// The network's outputs. The criterion writes all their gradients.
    pub outputs: Vec<OutputGradient<'a>>,
    /// The images' labels and size.
    pub batch: &'a Batch,
    /// Device memory for labels and normalisers.
    pub staging: &'a mut Staging,
    /// One `f32` on the device that multiplies the gradients, but not the losses.
    pub scale: Option<Span<'a>>,
    /// The ranks, whose gradients and losses are averaged afterwards.
    pub collective: &'a dyn Collective,
    /// The result: one `f32` for each of [`Criterion::terms`].
    pub terms: SpanMut<'a>,
}

/// A loss. It takes labels as the data set gives them, and builds its own targets.
pub trait Criterion: Send {
    /// The names of the figures that it reports. The first is the loss itself.
    fn terms(&self) -> &'static [&'static str] {
        &["loss"]
    }

    /// Computes the figures and the outputs' gradients.
    fn compute(&self, loss: Loss<'_>) -> Result<()>;

    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Turns a network's outputs into detections or class scores.
pub trait Postprocessor: Send {
    /// The predictions for a batch of images of `size`; boxes are in its pixels.
    fn decode(
        &self,
        runner: &Runner,
        outputs: &[Output],
        size: Size,
        staging: &mut Staging,
    ) -> Result<Predictions>;

    /// Adds the same decoding, and its outputs, to an ONNX graph.
    #[cfg(feature = "onnx")]
    fn export(&self, _graph: &Builder, _outputs: &[Maps], _size: Size) -> Result<()> {
        Err(crate::Error::Mismatch(
            "the postprocessor has no ONNX form: export the raw network".into(),
        ))
    }

    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}
