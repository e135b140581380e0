use std::collections::BTreeMap;
use std::path::Path;

use crate::error::AtPath;
use crate::formats::safetensors;
use crate::{Checkpoint, Result, Tensor, durable};

/// Named tensors in memory, with text beside them: the content of one safetensors file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    /// The tensors by name.
    pub tensors: BTreeMap<String, Tensor>,
    /// Free text by key. The keys `railkit.version`, `railkit.checksums` and `railkit.header` are reserved.
    /// Unless it is given, `format` is written as `pt`; that value is not read back from a file that we wrote.
    pub metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Reads a whole checkpoint of any format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Checkpoint::open(path)?.load()
    }

    /// Writes safetensors with a format version and checksums. Equal weights give equal bytes.
    ///
    /// After a crash at any moment the path holds the old file or the new one; on return the new one is on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        durable::replace(path, |file| safetensors::write(self, file).map(drop)).writing(path)
    }
}
