//! One forward and backward pass.

use std::cell::RefCell;

use railkit_kernels::Span;

use crate::log::PendingMetrics;
use crate::optimizer::Buckets;
use crate::{BoxError, Collective, Model, Result};

/// A model with a loss.
pub trait Task: Model {
    /// What the data yields for one forward pass on one rank.
    type Batch;

    /// Computes the batch's mean loss and its gradients, which the next [`Model::lend`] hands out.
    ///
    /// For a resumed run to equal an unbroken one, the result must depend only on the tensors,
    /// the batch and `step`: key dropout and the like by [`Step::batch`].
    fn train_step(&mut self, batch: Self::Batch, step: &Step<'_>) -> Result<(), BoxError>;
}

/// The batch, step and epoch that [`Task::train_step`] is at, and where it reports its losses.
pub struct Step<'a> {
    pub(crate) index: u64,
    pub(crate) epoch: u64,
    pub(crate) batch: u64,
    pub(crate) accumulates: bool,
    pub(crate) loss_scale: Option<Span<'a>>,
    pub(crate) collective: &'a dyn Collective,
    pub(crate) pending: RefCell<&'a mut PendingMetrics>,
    /// Only for the last batch of a step, and only with several ranks.
    pub(crate) buckets: Option<RefCell<&'a mut Buckets>>,
}

impl<'a> Step<'a> {
    /// The index of the optimiser step, from 0.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The index of the batch within the whole run, from 0.
    pub fn batch(&self) -> u64 {
        self.batch
    }

    /// Whether to add this batch's gradients to those already there, instead of replacing them.
    /// The trainer divides the sum by the number of batches and ranks.
    pub fn accumulates(&self) -> bool {
        self.accumulates
    }

    /// With a gradient scaler, one `f32` on the device that the gradients must be multiplied by.
    pub fn loss_scale(&self) -> Option<Span<'a>> {
        self.loss_scale
    }

    /// The ranks of the job, for synchronised norms and global loss normalisers.
    pub fn collective(&self) -> &'a dyn Collective {
        self.collective
    }

    /// Reports a figure, such as the unscaled `loss`, that is one `f32` on the device.
    /// It is copied there, and does not make the host wait.
    pub fn record(&self, name: &str, value: Span<'_>) -> Result<()> {
        self.pending.borrow_mut().record(name, value)
    }

    /// Reports a figure that the host knows.
    pub fn record_value(&self, name: &str, value: f32) {
        self.pending.borrow_mut().record_value(name, value);
    }

    /// Announces that the gradient of the tensor at `index` in [`Model::lend`]
    /// is final for this pass, so that its reduction can overlap the rest of it. This is optional.
    pub fn gradient_ready(&self, index: usize, gradient: Span<'_>) -> Result<()> {
        self.buckets.iter().try_for_each(|buckets| buckets.borrow_mut().deliver(index, gradient))
    }
}
