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
