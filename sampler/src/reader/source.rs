use crate::BoxError;

/// Samples that can be loaded by index, from any thread.
pub trait Source: Send + Sync {
    /// What is loaded and then transformed.
    type Sample;

    /// The number of samples.
    fn len(&self) -> usize;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Loads one sample. The same index must always give the same sample.
    fn load(&self, index: usize) -> Result<Self::Sample, BoxError>;

    /// What errors call the sample, such as its file's name.
    fn name(&self, index: usize) -> String {
        format!("sample {index}")
    }

    /// For `drop_empty`: whether the sample has labels, answered without loading it.
    fn is_labelled(&self, _index: usize) -> bool {
        true
    }

    /// For `drop_empty`: whether a sample still has labels after its transforms.
    fn has_labels(&self, _sample: &Self::Sample) -> bool {
        true
    }
}
