//! What is done to samples between the source and the caller.

use crate::{BatchContext, BoxError, Context};

/// Changes one sample. All randomness must come from the context.
pub trait Transform<S>: Send + Sync {
    /// What errors call it. The name also keys its random stream.
    fn name(&self) -> &str;

    /// Transforms the sample in place.
    fn apply(&self, sample: &mut S, context: &mut Context<'_, S>) -> Result<(), BoxError>;
}

/// Changes one rank's samples of a batch together.
pub trait BatchTransform<S>: Send + Sync {
    /// What errors call it. The name also keys its random stream.
    fn name(&self) -> &str;

    /// Transforms the samples, of which there is at least one, in place.
    fn apply(&self, samples: &mut [S], context: &mut BatchContext<'_, S>) -> Result<(), BoxError>;
}

/// Turns the transformed samples into what the caller receives, on a worker's thread.
pub trait Collate<S>: Send + Sync {
    /// The finished batch.
    type Output;

    /// Joins the samples, of which there is at least one.
    fn collate(&self, samples: Vec<S>) -> Result<Self::Output, BoxError>;

    /// The memory that a batch holds, for [`Settings::memsize`](crate::Settings::memsize).
    fn bytes(&self, batch: &Self::Output) -> usize;
}

/// Hands the samples over as they are. It cannot see memory that they own indirectly.
#[derive(Clone, Copy, Debug)]
pub struct Collect;

impl<S> Collate<S> for Collect {
    type Output = Vec<S>;

    fn collate(&self, samples: Vec<S>) -> Result<Vec<S>, BoxError> {
        Ok(samples)
    }

    fn bytes(&self, batch: &Vec<S>) -> usize {
        size_of_val(batch.as_slice())
    }
}

/// Sample transforms, then batch transforms, then the collation into `B`.
pub struct Pipeline<S, B> {
    pub(super) transforms: Vec<Box<dyn Transform<S>>>,
    pub(super) batch_transforms: Vec<Box<dyn BatchTransform<S>>>,
    pub(super) collate: Box<dyn Collate<S, Output = B>>,
}

impl<S, B> Pipeline<S, B> {
    /// A pipeline that only collates.
    pub fn new(collate: impl Collate<S, Output = B> + 'static) -> Self {
        Self { transforms: Vec::new(), batch_transforms: Vec::new(), collate: Box::new(collate) }
    }

    /// Appends one sample transform.
    #[must_use]
    pub fn transform(mut self, transform: impl Transform<S> + 'static) -> Self {
        self.transforms.push(Box::new(transform));
        self
    }

    /// Appends sample transforms.
    #[must_use]
    pub fn transforms(mut self, more: impl IntoIterator<Item = Box<dyn Transform<S>>>) -> Self {
        self.transforms.extend(more);
        self
    }

    /// Appends batch transforms.
    #[must_use]
    pub fn batch_transforms(
        mut self,
        more: impl IntoIterator<Item = Box<dyn BatchTransform<S>>>,
    ) -> Self {
        self.batch_transforms.extend(more);
        self
    }
}
