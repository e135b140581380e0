//! What one pass is given.

use railkit_kernels::ops::Dims;
use railkit_kernels::{Span, SpanMut};

use crate::BoxError;

/// A batch of images, laid out as image, row, column, channel, on the host or the device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Finished `f32` or `bf16` values.
    Values(Span<'a>),
    /// RGB bytes, which the device turns into `scale * byte + shift`.
    Pixels {
        /// Three per pixel.
        bytes: Span<'a>,
        /// A factor per colour.
        scale: [f32; 3],
        /// A term per colour.
        shift: [f32; 3],
    },
}

impl<'a> Input<'a> {
    pub(crate) fn span(self) -> Span<'a> {
        let (Self::Values(span) | Self::Pixels { bytes: span, .. }) = self;
        span
    }
}

/// What a forward pass is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Batch norms use their running statistics, and there is no dropout.
    Evaluation,
    /// Batch norms use and track the batch's statistics.
    Training,
}

/// Replaces `f32` values on the device by their sums over all ranks.
type AllReduce<'a> = &'a dyn Fn(SpanMut) -> Result<(), BoxError>;

/// The images of one pass, and whatever else it needs from outside.
#[derive(Clone)]
pub struct Feed<'a> {
    pub(crate) dims: Dims,
    pub(crate) images: Input<'a>,
    pub(crate) inputs: Vec<(String, Vec<usize>, Vec<f32>)>,
    /// Two for each image.
    pub(crate) keys: Vec<u32>,
    pub(crate) loss_scale: Option<Span<'a>>,
    pub(crate) ranks: Option<(usize, AllReduce<'a>)>,
    pub(crate) synchronises_norms: bool,
}

impl<'a> Feed<'a> {
    /// A batch of `dims`, on one rank.
    pub fn new(dims: Dims, images: Input<'a>) -> Self {
        let (inputs, keys) = (Vec::new(), Vec::new());
        Self {
            dims,
            images,
            inputs,
            keys,
            loss_scale: None,
            ranks: None,
            synchronises_norms: false,
        }
    }

    /// Adds an input that the definition finds with [`Tensor::input`](crate::Tensor::input).
    pub fn with_input(mut self, name: &str, shape: &[usize], values: Vec<f32>) -> Self {
        self.inputs.push((name.into(), shape.into(), values));
        self
    }

    /// Gives each image the key on which its dropout and other random numbers depend, and on nothing
    /// else. A definition that draws any needs them.
    pub fn with_random_keys(self, keys: impl IntoIterator<Item = u64>) -> Self {
        let halves = |key: u64| [key as u32, (key >> 32) as u32];
        Self { keys: keys.into_iter().flat_map(halves).collect(), ..self }
    }

    /// Multiplies the gradients, but not the loss, by one `f32` on the device.
    pub fn with_loss_scale(self, loss_scale: Option<Span<'a>>) -> Self {
        Self { loss_scale, ..self }
    }

    /// Makes this pass one of `count` that run side by side. `all_reduce` replaces `f32` values on the
    /// device by their sums over the ranks.
    pub fn with_ranks(self, count: usize, all_reduce: AllReduce<'a>) -> Self {
        Self { ranks: (count > 1).then_some((count, all_reduce)), ..self }
    }

    /// Makes batch norms use the statistics of all ranks' images.
    pub fn with_synchronised_norms(self, synchronises_norms: bool) -> Self {
        Self { synchronises_norms, ..self }
    }
}

impl std::fmt::Debug for Feed<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Feed({})", self.dims)
    }
}
