//! How often one class is taken for another.

use std::collections::BTreeMap;

/// A confusion matrix, by class index. Only the cells that are not zero are stored.
///
/// For boxes, `None` is the background: as the label of a detection that found no box, and as the
/// prediction for a box that was not found. For a classifier it is the lack of an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confusion(BTreeMap<(Option<usize>, Option<usize>), usize>);

impl Confusion {
    pub(super) fn add(&mut self, label: Option<usize>, predicted: Option<usize>) {
        *self.0.entry((label, predicted)).or_default() += 1;
    }

    /// How often `label` was taken for `predicted`.
    pub fn count(&self, label: Option<usize>, predicted: Option<usize>) -> usize {
        self.0.get(&(label, predicted)).copied().unwrap_or(0)
    }

    /// The label, the prediction and the count of each cell that is not zero.
    pub fn cells(&self) -> impl Iterator<Item = (Option<usize>, Option<usize>, usize)> {
        self.0.iter().map(|(&(label, predicted), &count)| (label, predicted, count))
    }
}
