use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::contents::{Contents, Format};
use crate::entry::Entry;
use crate::error::AtPath;
use crate::source::Source;
use crate::{Error, Result, Tensor, TensorInfo, Weights, formats, tensor};

/// An open checkpoint of any [`Format`]. Opening reads names and shapes; data is read when asked for.
///
/// Nested keys are joined by dots, as in `ema.module.backbone.conv.weight`.
pub struct Checkpoint {
    path: PathBuf,
    pub(crate) contents: Contents,
}

impl Checkpoint {
    /// Opens a file, or a folder that holds the index of a sharded checkpoint.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { formats::index_in(path)? } else { path.to_owned() };
        let source = Source::open(&path).reading(&path)?;
        Ok(Self { contents: formats::parse_file(&source, &path)?, path })
    }

    /// Opens a single file that is already in memory. Errors call it `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let path = PathBuf::from(name);
        Ok(Self {
            contents: formats::parse(&Source::memory(bytes)).map_err(|fault| fault.at(&path))?,
            path,
        })
    }

    /// The file that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The kind of the file.
    pub fn format(&self) -> Format {
        self.contents.format
    }

    /// The [format version](crate::FORMAT_VERSION), if railkit wrote the file.
    pub fn version(&self) -> Option<u32> {
        self.contents.version
    }

    /// The name, type and shape of every tensor, sorted by name.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = (&str, &TensorInfo)> {
        self.contents.tensors.iter().map(|(name, entry)| (name.as_str(), &entry.info))
    }

    /// The tensors' names as a PyTorch file lists them. A state dict has the order of its model's
    /// parameters, by which a saved optimiser numbers them.
    pub fn names_in_order(&self) -> impl Iterator<Item = &str> {
        self.contents.order.iter().map(String::as_str)
    }

    /// Everything in the file that is not a tensor, under flattened names.
    pub fn metadata(&self) -> &BTreeMap<String, Value> {
        &self.contents.metadata
    }

    /// One item of the metadata, if it is a string, as all of a safetensors file's are.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata().get(key)?.as_str()
    }

    /// Reads one tensor, and checks its checksum if the file has one.
    pub fn read(&self, name: &str) -> Result<Tensor> {
        let entry = self.entry(name)?;
        Tensor::filled(entry.info.clone(), |out| {
            entry.read(name, out).map_err(|fault| fault.at(&self.path))
        })
    }

    /// Reads one tensor straight into the caller's memory, which must have its size.
    pub fn read_into(&self, name: &str, out: &mut [u8]) -> Result<()> {
        let entry = self.entry(name)?;
        if out.len() != entry.info.bytes() {
            return Err(Error::Size {
                dtype: entry.info.dtype,
                shape: entry.info.shape.clone(),
                bytes: out.len(),
            });
        }
        entry.read(name, out).map_err(|fault| fault.at(&self.path))
    }

    /// Reads everything, on several threads. Metadata that is not a string becomes JSON text.
    pub fn load(&self) -> Result<Weights> {
        self.verify_whole_file()?;
        let names: Vec<_> = self.tensors().map(|(name, _)| name).collect();
        let tensors = self.read_all(&names)?;
        Ok(Weights {
            tensors: names.into_iter().map(String::from).zip(tensors).collect(),
            metadata: self.text_metadata(),
        })
    }

    /// Checks the checksum that covers a whole file, as MindSpore's does; [`read`](Self::read) cannot afford to.
    pub fn verify_whole_file(&self) -> Result<()> {
        self.contents.verify_whole_file().map_err(|fault| fault.at(&self.path))
    }

    pub(crate) fn text_metadata(&self) -> BTreeMap<String, String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        self.metadata().iter().map(|(key, value)| (key.clone(), text(value))).collect()
    }

    pub(crate) fn read_all(&self, names: &[&str]) -> Result<Vec<Tensor>> {
        let info = |name: &&str| Ok(self.entry(name)?.info.clone());
        let infos = names.iter().map(info).collect::<Result<Vec<_>>>()?;
        tensor::fill_all(&infos, |index, out| self.read_into(names[index], out))
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.contents
            .tensors
            .get(name)
            .ok_or_else(|| Error::NoTensor { path: self.path.clone(), name: name.into() })
    }
}

impl Weights {
    /// Reads a whole checkpoint of any format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Checkpoint::open(path)?.load()
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Checkpoint({:?}, {}, {} tensors)",
            self.path,
            self.format(),
            self.tensors().len()
        )
    }
}
