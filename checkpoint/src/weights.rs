use std::collections::BTreeMap;

use crate::Tensor;

/// Named tensors in memory, with text beside them: the content of one file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// The tensors by name.
    pub tensors: BTreeMap<String, Tensor>,
    /// Free text by key. The keys `railkit.version`, `railkit.checksums` and `railkit.header` are reserved.
    /// Unless it is given, `format` is written as `pt`; that value is not read back from a file that we wrote.
    pub metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Each tensor's name and shape, as [`transfer`](crate::transfer) takes those of a model.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.shape()))
    }
}
