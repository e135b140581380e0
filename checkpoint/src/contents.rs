//! What the reader of every format produces.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use serde_json::Value;

use crate::entry::Entry;
use crate::source::Source;
use crate::{Fault, limits};

/// The kind of a checkpoint file, as its content shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One safetensors file.
    Safetensors,
    /// A JSON index of safetensors or PyTorch files.
    Sharded,
    /// What `torch.save` writes since PyTorch 1.6.
    TorchZip,
    /// What `torch.save` wrote before.
    TorchLegacy,
    /// MindSpore's protobuf.
    MindSpore,
    /// One pickle, as `paddle.save` and `pickle.dump` write.
    Pickle,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Safetensors => "safetensors",
            Self::Sharded => "sharded",
            Self::TorchZip => "PyTorch",
            Self::TorchLegacy => "PyTorch (legacy)",
            Self::MindSpore => "MindSpore",
            Self::Pickle => "Paddle or plain pickle",
        })
    }
}

/// The table of contents of a checkpoint.
pub(crate) struct Contents {
    pub format: Format,
    pub tensors: BTreeMap<String, Entry>,
    /// The tensors' names, in the order in which the file lists them.
    pub order: Vec<String>,
    pub metadata: BTreeMap<String, Value>,
    /// The format version, if railkit wrote the file.
    pub version: Option<u32>,
    /// In our safetensors. It covers the tensors' checksums, so it identifies the whole content.
    pub header_checksum: Option<u32>,
    /// Whether the file has Paddle's bookkeeping, which tells it from other pickles of arrays.
    pub by_paddle: bool,
    /// Bytes and the CRC-32 that they should have.
    pub whole_file: Option<(Source, u32)>,
}

impl Contents {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            tensors: BTreeMap::new(),
            order: Vec::new(),
            metadata: BTreeMap::new(),
            version: None,
            header_checksum: None,
            by_paddle: false,
            whole_file: None,
        }
    }

    pub fn add(&mut self, name: String, entry: Entry) -> Result<(), Fault> {
        limits::TENSORS.check(self.tensors.len() as u64 + 1)?;
        if self.tensors.contains_key(&name) {
            return Err(Fault::Unsupported(format!("a file with two tensors named `{name}`")));
        }
        self.order.push(name.clone());
        self.tensors.insert(name, entry);
        Ok(())
    }

    pub fn verify_whole_file(&self) -> Result<(), Fault> {
        let Some((source, expected)) = &self.whole_file else { return Ok(()) };
        let (mut crc, mut chunk) = (crc32fast::Hasher::new(), vec![0; 1 << 18]);
        let mut reader = source.reader();
        while let count @ 1.. = reader.read(&mut chunk)? {
            crc.update(&chunk[..count]);
        }
        if crc.finalize() == *expected { Ok(()) } else { Err(Fault::Checksum("the file".into())) }
    }
}
