//! Recognising a file by its content, and what every reader produces.

mod mindspore;
mod plain_pickle;
pub(crate) mod safetensors;
mod sharded;
mod torch;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

pub(crate) use self::sharded::index_in;
use crate::entry::Entry;
use crate::error::AtPath;
use crate::source::Source;
use crate::{Fault, Format, Result, limits};

/// The table of contents of a checkpoint.
pub(crate) struct Contents {
    pub format: Format,
    pub tensors: BTreeMap<String, Entry>,
    pub metadata: BTreeMap<String, Value>,
    pub seal: Option<safetensors::Seal>,
    /// Whether the file has Paddle's bookkeeping, which tells it from other pickles of arrays.
    pub by_paddle: bool,
    /// Bytes and the CRC-32 that they should have.
    whole_file: Option<(Source, u32)>,
}

impl Contents {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            tensors: BTreeMap::new(),
            metadata: BTreeMap::new(),
            seal: None,
            by_paddle: false,
            whole_file: None,
        }
    }

    pub fn add(&mut self, name: String, entry: Entry) -> Result<(), Fault> {
        limits::TENSORS.check(self.tensors.len() as u64 + 1)?;
        if self.tensors.contains_key(&name) {
            return Err(Fault::Unsupported(format!("a file with two tensors named `{name}`")));
        }
        self.tensors.insert(name, entry);
        Ok(())
    }

    pub fn verify_whole_file(&self) -> Result<(), Fault> {
        let Some((source, expected)) = &self.whole_file else { return Ok(()) };
        let mut reader = flate2::CrcReader::new(source.reader());
        std::io::copy(
            &mut std::io::BufReader::with_capacity(1 << 18, &mut reader),
            &mut std::io::sink(),
        )?;
        if reader.crc().sum() == *expected {
            Ok(())
        } else {
            Err(Fault::Checksum("the file".into()))
        }
    }
}

/// Like [`parse`], but follows an index to the shards beside it.
pub(crate) fn parse_file(source: &Source, path: &Path) -> Result<Contents> {
    let head = head(source).reading(path)?;
    if !safetensors::recognises(&head)
        && !mindspore::recognises(&head)
        && text_of(&head).starts_with(b"{")
    {
        return sharded::parse(source, path);
    }
    parse(source).map_err(|fault| fault.at(path))
}

pub(crate) fn parse(source: &Source) -> Result<Contents, Fault> {
    let head = head(source)?;
    let text = text_of(&head);
    let contents = match head.as_slice() {
        [] => return Err(Fault::Empty),
        head if safetensors::recognises(head) => safetensors::parse(source)?,
        [b'P', b'K', 3, 4, ..] => torch::parse_zip(source)?,
        head if torch::is_legacy(head) => torch::parse_legacy(source)?,
        [0x80, 2..=5, ..] | [b'(', b'd', b'p', b'0', ..] | [b'}', b'q', 0 | 1, ..] => {
            plain_pickle::parse(source)?
        }
        // An `OrderedDict` under protocols 0 and 1.
        head if head.starts_with(b"ccollections\n") => plain_pickle::parse(source)?,
        head if mindspore::recognises(head) => mindspore::parse(source)?,
        _ if text.starts_with(b"version https://git-lfs") => return Err(Fault::LfsPointer),
        _ if matches!(text, [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..]) => {
            return Err(Fault::WebPage);
        }
        head if head.get(257..262) == Some(b"ustar") => {
            let advice = "a tar archive (unpack it; or if PyTorch 0.1 wrote it, load and save it with PyTorch)";
            return Err(Fault::Unsupported(advice.into()));
        }
        [0x1f, 0x8b, ..] => return Err(Fault::Unsupported("a gzip archive (unpack it)".into())),
        // Too little is left to tell the format, but these are the first bytes of one.
        [b'\n', _, b'\n', ..] | [b'\n', 0x80..=0xff, _, b'\n', ..] if source.len() < 256 => {
            return Err(Fault::Truncated);
        }
        head if head.len() <= 8 && head.iter().any(|byte| *byte == 0 || !byte.is_ascii()) => {
            return Err(Fault::Truncated);
        }
        _ => return Err(Fault::UnknownFormat),
    };
    let bytes = contents
        .tensors
        .values()
        .fold(0u64, |sum, entry| sum.saturating_add(entry.info.bytes() as u64));
    limits::tensor_bytes(source.len()).check(bytes)?;
    Ok(contents)
}

fn head(source: &Source) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.reader().take(512).read_to_end(&mut head)?;
    Ok(head)
}

/// Without the byte order mark and blank lines that editors and servers put first.
fn text_of(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}
