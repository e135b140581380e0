//! Writing weights to a file.

use std::path::Path;

use crate::error::AtPath;
use crate::{Result, Weights, durable, formats};

impl Weights {
    /// Writes safetensors with a format version and checksums. Equal weights give equal bytes.
    ///
    /// After a crash at any moment the path holds the old file or the new one; on return the new one is on disk.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        durable::replace(path, |file| formats::safetensors::write(self, file).map(drop))
            .writing(path)
    }

    /// The bytes that [`save`](Self::save) writes, for [`Checkpoint::from_bytes`](crate::Checkpoint::from_bytes).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        formats::safetensors::write(self, &mut bytes).writing(Path::new("memory"))?;
        Ok(bytes)
    }

    /// Writes a state dict as `torch.save` does, for `torch.load(path, weights_only=True)`.
    ///
    /// The metadata lies beside the pickle, where this crate finds it and PyTorch does not look.
    /// The file is as safe from crashes as that of [`save`](Self::save).
    #[cfg(feature = "pytorch")]
    pub fn save_pth(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_pth_nested(path, &[])
    }

    /// As [`save_pth`](Self::save_pth), with the tensors under each of `subtrees` in a dict of their own.
    ///
    /// With `ema.module` among them, the tensor `ema.module.head.bias` is `state["ema"]["module"]["head.bias"]`.
    /// Clones of one tensor share their storage.
    #[cfg(feature = "pytorch")]
    pub fn save_pth_nested(&self, path: impl AsRef<Path>, subtrees: &[&str]) -> Result<()> {
        let path = path.as_ref();
        durable::replace(path, |file| formats::torch_zip::write(self, subtrees, file)).writing(path)
    }
}
