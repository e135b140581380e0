//! Training data as an endless sequence of batches that can be entered anywhere.

use crate::BoxError;

/// This rank's batches, in order.
pub type Batches<'a, B> = Box<dyn Iterator<Item = Result<B, BoxError>> + 'a>;

/// Training batches. Batch `n` must be a function of `n` alone: that is what makes resuming exact.
pub trait TrainData {
    /// What one forward pass takes.
    type Batch;

    /// The number of batches in one pass over the data, the same on every rank.
    fn batches_per_epoch(&self) -> u64;

    /// The samples in one batch, summed over the ranks.
    fn total_batch_size(&self) -> usize;

    /// This rank's part of batches `first`, `first + 1` and so on, across the ends of epochs.
    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, Self::Batch>, BoxError>;

    /// A short text that changes when the data does. Ranks must agree on it, and a resumed run
    /// reports a change.
    fn fingerprint(&self) -> String {
        String::new()
    }
}
