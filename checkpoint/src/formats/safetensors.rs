//! safetensors: the header's length as 8 bytes, a JSON header, then the tensors without gaps.
//!
//! The `safetensors` crate needs the whole file in memory and writes metadata in hash order; we need lazy reads and
//! equal bytes for equal weights. A file that we wrote has a version and checksums in its metadata.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufWriter, Write};

use serde::{Deserialize, Serialize, de};
use serde_json::Value;

use crate::contents::Contents;
use crate::entry::Entry;
use crate::error::refusal;
use crate::source::Source;
use crate::storage::Storage;
use crate::{DType, FORMAT_VERSION, Fault, Format, TensorInfo, Weights, limits};

const METADATA: &str = "__metadata__";
const VERSION: &str = "railkit.version";
/// The CRC-32 of each tensor as 8 hex digits, in the order of their names.
const CHECKSUMS: &str = "railkit.checksums";
/// The CRC-32 of the header's content.
const HEADER: &str = "railkit.header";
/// Accelerate refuses a file that has metadata but does not name its framework.
const FRAMEWORK: (&str, &str) = ("format", "pt");

#[derive(Default, Serialize)]
struct Header {
    #[serde(rename = "__metadata__")]
    metadata: BTreeMap<String, String>,
    #[serde(flatten)]
    tensors: BTreeMap<String, HeaderEntry>,
}

#[derive(Serialize, Deserialize)]
struct HeaderEntry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Header {
    /// Of the content rather than the text, so that a tool may reorder the file without changing it.
    fn checksum(&self) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        let mut field = |text: &str| {
            crc.update(text.as_bytes());
            crc.update(&[0]);
        };
        for (key, value) in &self.metadata {
            field(key);
            field(value);
        }
        for (name, entry) in &self.tensors {
            field(name);
            field(&entry.dtype);
            field(&entry.shape.iter().map(usize::to_string).collect::<Vec<_>>().join(","));
        }
        crc.finalize()
    }

    /// Checks and removes our keys; returns each tensor's checksum.
    fn verify(&mut self, contents: &mut Contents) -> Result<Vec<u32>, Fault> {
        if [VERSION, CHECKSUMS, HEADER].iter().all(|key| !self.metadata.contains_key(*key)) {
            return Ok(Vec::new());
        }
        let damaged = || Fault::Checksum("the header".into());
        let stated = self.metadata.remove(HEADER);
        let checksum = self.checksum();
        let version =
            self.metadata.remove(VERSION).and_then(|text| text.parse().ok()).ok_or_else(damaged)?;
        if version > FORMAT_VERSION {
            return Err(Fault::NewerVersion(version));
        }
        let listed = self.metadata.remove(CHECKSUMS).ok_or_else(damaged)?;
        let checksums = listed.split_whitespace().map(|hex| u32::from_str_radix(hex, 16));
        let checksums: Vec<_> = checksums.collect::<Result<_, _>>().map_err(|_| damaged())?;
        if stated != Some(format!("{checksum:08x}")) || checksums.len() != self.tensors.len() {
            return Err(damaged());
        }
        self.metadata.retain(|key, value| (key.as_str(), value.as_str()) != FRAMEWORK);
        (contents.version, contents.header_checksum) = (Some(version), Some(checksum));
        Ok(checksums)
    }
}

// Written out because `flatten` would first buffer the whole header as a tree, at many times its size.
impl<'de> de::Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a safetensors header")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA {
                self.metadata = map.next_value::<Option<_>>()?.unwrap_or_default();
            } else if self.tensors.insert(name.clone(), map.next_value()?).is_some() {
                return Err(de::Error::custom(format!("two tensors are named `{name}`")));
            }
        }
        Ok(self)
    }
}

pub(super) fn parse(source: &Source) -> Result<Contents, Fault> {
    let mut length = [0; 8];
    source.read_at(0, &mut length)?;
    let length = u64::from_le_bytes(length);
    limits::HEADER_BYTES.check(length)?;
    let text = source.slice(8, length)?.to_vec()?;
    let data = source.slice(8 + length, source.len() - 8 - length)?;
    let mut json = serde_json::Deserializer::from_slice(&text);
    let mut header = de::Deserializer::deserialize_map(&mut json, Header::default())
        .and_then(|header| json.end().map(|()| header))
        .map_err(|error| Fault::malformed(format!("in the header, {error}")))?;
    let mut contents = Contents::new(Format::Safetensors);
    let checksums = header.verify(&mut contents)?;
    check_tiling(&header, data.len())?;

    contents.metadata =
        header.metadata.into_iter().map(|(key, value)| (key, Value::String(value))).collect();
    let mut checksums = checksums.into_iter();
    for (name, HeaderEntry { dtype, shape, data_offsets: [start, end] }) in header.tensors {
        let dtype = DType::from_safetensors_name(&dtype)
            .ok_or_else(|| Fault::Unsupported(format!("the type {dtype} of tensor `{name}`")))?;
        let mut entry = Entry::dense(
            TensorInfo { dtype, shape },
            Storage::Plain(data.slice(start, end - start)?),
        )?;
        entry.checksum = checksums.next();
        contents.add(name, entry)?;
    }
    Ok(contents)
}

/// The format allows no gap, no overlap and nothing after the last tensor.
fn check_tiling(header: &Header, data_bytes: u64) -> Result<(), Fault> {
    let mut ranges: Vec<_> =
        header.tensors.iter().map(|(name, entry)| (entry.data_offsets, name)).collect();
    ranges.sort_unstable();
    let mut position = 0;
    for ([start, end], name) in ranges {
        if start != position || end < start {
            return Err(Fault::malformed(format!(
                "tensor `{name}` does not start where the one before it ends"
            )));
        }
        position = end;
    }
    match data_bytes.checked_sub(position) {
        None => Err(Fault::Truncated),
        Some(0) => Ok(()),
        Some(extra) => Err(Fault::malformed(format!("{extra} bytes follow the last tensor"))),
    }
}

/// Returns the checksum of the header.
pub(crate) fn write(weights: &Weights, out: impl Write) -> io::Result<u32> {
    let reserved_key =
        [VERSION, CHECKSUMS, HEADER].into_iter().find(|key| weights.metadata.contains_key(*key));
    if let Some(name) = reserved_key.or(weights.tensors.contains_key(METADATA).then_some(METADATA))
    {
        return Err(refusal(format!("the name `{name}` is reserved")));
    }
    // Widest elements first, so that every tensor is aligned for readers that map the file.
    let mut tensors: Vec<_> = weights.tensors.iter().collect();
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));

    let mut header = Header { metadata: weights.metadata.clone(), ..Header::default() };
    let mut end = 0;
    for &(name, tensor) in &tensors {
        let dtype = tensor.dtype().safetensors_name();
        let dtype = dtype.ok_or_else(|| {
            refusal(format!("safetensors has no type for `{name}`, a {}", tensor.dtype()))
        })?;
        limits::DIMENSIONS.check_for_writing(tensor.shape().len())?;
        let start = end;
        end += tensor.bytes().len() as u64;
        let entry = HeaderEntry {
            dtype: dtype.into(),
            shape: tensor.shape().to_vec(),
            data_offsets: [start, end],
        };
        header.tensors.insert(name.clone(), entry);
    }
    let checksums: Vec<_> =
        weights.tensors.values().map(|t| format!("{:08x}", crc32fast::hash(t.bytes()))).collect();
    header.metadata.entry(FRAMEWORK.0.into()).or_insert_with(|| FRAMEWORK.1.into());
    header.metadata.insert(VERSION.into(), FORMAT_VERSION.to_string());
    header.metadata.insert(CHECKSUMS.into(), checksums.join(" "));
    let checksum = header.checksum();
    header.metadata.insert(HEADER.into(), format!("{checksum:08x}"));
    let mut text = serde_json::to_vec(&header)?;
    text.resize(text.len().next_multiple_of(8), b' ');
    limits::HEADER_BYTES.check_for_writing(text.len())?;
    limits::TENSORS.check_for_writing(tensors.len())?;

    let mut out = BufWriter::with_capacity(1 << 18, out);
    out.write_all(&(text.len() as u64).to_le_bytes())?;
    out.write_all(&text)?;
    for (_, tensor) in tensors {
        out.write_all(tensor.bytes())?;
    }
    out.flush()?;
    Ok(checksum)
}
