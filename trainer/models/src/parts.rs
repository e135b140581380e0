//! The three exchangeable parts of a [`VisionTask`](crate::VisionTask).

use railkit_collective::Collective;
use railkit_nn::{Graph, Tensor};
use railkit_vision::{Batch, Size};

use crate::{Pretrained, Result};

/// The name of the [input](Tensor::input) with each image's height and width before its batch padded
/// it, as `[images, 2]`. It is there only if an image was padded.
pub const IMAGE_SIZES: &str = "image_sizes";

/// A whole network, from RGB images to the outputs that a criterion and a postprocessor read.
pub trait Architecture: Send + Sync {
    /// Defines the network.
    fn outputs(&self, images: &Tensor) -> Vec<Tensor>;

    /// The [inputs](Tensor::input) beside the images that training takes from a batch's labels.
    fn training_inputs(&self, _step: &TrainingStep) -> Result<Vec<TrainingInput>> {
        Ok(Vec::new())
    }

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
        graph.last_layer(0).into_iter().map(|tensor| tensor.name.clone()).collect()
    }

    /// Whether one of [those tensors](Self::class_tensors) has a further, last row for "no object".
    fn has_background_row(&self, _tensor: &str) -> bool {
        false
    }
}

/// A name, a shape, and values in row-major order.
pub type TrainingInput = (&'static str, Vec<usize>, Vec<f32>);

/// What [`Architecture::training_inputs`] works from.
#[non_exhaustive]
pub struct TrainingStep<'a> {
    /// This rank's batch.
    pub batch: &'a Batch,
    /// The other ranks. Each is in the same call.
    pub collective: &'a dyn Collective,
    /// `random(image, n)` is the image's random number `n`, from 0 up to 1. It depends on the seed
    /// and the step, but not on the rank that the image went to.
    pub random: &'a dyn Fn(usize, usize) -> f32,
}

impl<'a> TrainingStep<'a> {
    /// The fields, in their order.
    pub fn new(
        batch: &'a Batch,
        collective: &'a dyn Collective,
        random: &'a dyn Fn(usize, usize) -> f32,
    ) -> Self {
        Self { batch, collective, random }
    }
}

/// The figures that a [`Criterion`] reports, each one number. The first is the loss itself.
pub type LossTerms = Vec<(String, Tensor)>;

/// A loss, as a function of tensors. It takes labels as the data set gives them, and makes its own
/// [constants](Tensor::constant) of them. The engine works out the gradients.
pub trait Criterion: Send {
    /// The loss of this rank's batch. The ranks' losses and gradients are averaged afterwards.
    fn loss(&self, outputs: &[Tensor], batch: &Batch) -> Result<LossTerms>;

    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// What a [`Postprocessor`] makes of a network's outputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Decoded {
    /// The same number of rows for each image. A row with a score of zero is no detection.
    Detections {
        /// `[images, rows, 4]`: left, top, right and bottom in the input's pixels.
        boxes: Tensor,
        /// `[images, rows]`.
        scores: Tensor,
        /// `[images, rows]`: the class indices.
        labels: Tensor,
    },
    /// `[images, classes]`: the probabilities.
    Classes(Tensor),
}

/// Turns a network's outputs into detections or class scores, for prediction and for export alike.
pub trait Postprocessor: Send {
    /// Decodes the outputs for a batch of images of `size`.
    fn decode(&self, outputs: &[Tensor], size: Size) -> Result<Decoded>;

    /// Every box that [`Self::decode`] chooses from, as `[images, rows, 4]`, with its score in each
    /// class, as `[images, rows, classes]`. This is for runtimes that can neither sort nor suppress
    /// overlaps, so it uses only the simplest operations. `None` if there is no such form.
    fn candidates(&self, _outputs: &[Tensor], _size: Size) -> Result<Option<[Tensor; 2]>> {
        Ok(None)
    }

    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}
