//! What a loader has read before its first batch.

use railkit_vision::Dataset;

/// A loader's labels, read and checked.
#[derive(Clone)]
pub struct Data {
    pub(super) dataset: Dataset,
    /// The number of images of each mixed data set.
    pub(super) lengths: Vec<usize>,
    pub(super) held_out: bool,
}

impl Data {
    /// The usable images, each with its size.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Whether the images are the held-out part of a training split.
    pub(crate) fn held_out(&self) -> bool {
        self.held_out
    }
}
