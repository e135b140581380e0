//! A trace that the caller continues with a loss or with decoding.

use super::Graph;
use super::feed::Feed;
use super::recorder::Kernel;
use super::tensor::Tensor;
use crate::Result;

/// A network's definition applied to one [`Feed`], from [`Network::trace`](crate::Network::trace).
/// Compute a loss or predictions from its outputs, and then [run](crate::Network::run) it.
#[derive(Debug)]
pub struct Trace<'a> {
    pub(crate) feed: Feed<'a>,
    pub(crate) images: Tensor,
    pub(crate) outputs: Vec<Tensor>,
}

/// What differs between two passes that share a plan.
pub(crate) struct PassData<'a> {
    pub feed: Feed<'a>,
    pub constants: Vec<Vec<f32>>,
    pub kernels: Vec<Kernel>,
}

impl<'a> Trace<'a> {
    /// What the definition returned.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    pub(crate) fn finish(self, results: &[Tensor]) -> Result<(Graph, PassData<'a>)> {
        let (images, keys) = (self.feed.dims.n, self.feed.keys.len() / 2);
        let draws = self.images.recorder().streams > 0;
        self.images.require(!draws || keys == images, &"dropout", || {
            format!("{images} images need as many random keys, but the feed has {keys}")
        });
        let (graph, recorder) = self.images.finish(results)?;
        let (constants, kernels) = (recorder.constants, recorder.kernels);
        Ok((graph, PassData { feed: self.feed, constants, kernels }))
    }
}
