//! PyTorch's two containers. Both hold a pickle whose tensors are views of storages kept beside it.

use std::collections::HashMap;
use std::io::BufReader;

use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::Contents;
use crate::entry::Storage;
use crate::pickle::{self, Embedded, Input, Node, Pickle, Storages, Stored};
use crate::source::Source;
use crate::{Fault, Format, limits};

/// The first pickle of a legacy file is this number: in binary from protocol 2, in decimal before.
const MAGIC: [&[u8]; 2] =
    [b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", b"L119547037146038801333356L"];
/// The record that ends a zip file, without its comment of up to 64 KiB.
const END_RECORD: usize = 22;

/// A zip of `STEM/data.pkl` and one `STEM/data/KEY` per storage.
pub(super) fn parse_zip(source: &Source) -> Result<Contents, Fault> {
    let entries = zip_entries(source)?;
    let stems = entries.keys().filter_map(|name| name.strip_suffix("data.pkl"));
    let stem = stems
        .filter(|stem| stem.is_empty() || stem.ends_with('/'))
        .min_by_key(|stem| (stem.len(), *stem));
    let stem = stem
        .ok_or_else(|| Fault::Unsupported("a zip archive without PyTorch's `data.pkl`".into()))?
        .to_owned();
    let read = |name: &str| -> Result<Option<Vec<u8>>, Fault> {
        let Some(stored) = entries.get(&format!("{stem}{name}")) else { return Ok(None) };
        let bytes = stored.storage.decoded()?.to_vec()?;
        let intact = stored.checksum.is_none_or(|checksum| checksum == crc32fast::hash(&bytes));
        if intact { Ok(Some(bytes)) } else { Err(Fault::Checksum(format!("`{name}`"))) }
    };
    let record = entries.get(&format!("{stem}byteorder"));
    let big_endian = record.is_some_and(|record| record.storage.len() == 3)
        && read("byteorder")?.as_deref() == Some(b"big");
    // NumPy arrays lie inside the pickle, so a large one is left in the file, at the price of its checksum.
    let program = &entries[&format!("{stem}data.pkl")].storage;
    let program = if program.len() > 64 << 20 {
        program.decoded()?
    } else {
        Source::memory(read("data.pkl")?.unwrap_or_default())
    };
    let pickle = pickle::parse(&mut Input::new(&program))?;

    let folder = format!("{stem}data/");
    let storage = |(name, stored): (String, Stored)| {
        Some((name.strip_prefix(&folder)?.to_owned(), Stored { big_endian, ..stored }))
    };
    pickle::flatten(&pickle, &entries.into_iter().filter_map(storage).collect(), Format::TorchZip)
}

fn zip_entries(source: &Source) -> Result<Storages, Fault> {
    // Without this the zip crate would search a truncated file back to its start.
    let tail = source.len().min((END_RECORD + 0xffff) as u64);
    let tail = source.slice(source.len() - tail, tail)?.to_vec()?;
    if !tail.windows(END_RECORD).any(|record| record.starts_with(b"PK\x05\x06")) {
        return Err(Fault::Truncated);
    }
    let fault = |error: ZipError| Fault::malformed(error);
    let mut archive =
        ZipArchive::new(BufReader::with_capacity(512, source.reader())).map_err(fault)?;
    let mut entries = Storages::new();
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(fault)?;
        let stored =
            source.slice(file.data_start().ok_or(Fault::Truncated)?, file.compressed_size())?;
        let storage = match file.compression() {
            _ if file.encrypted() => {
                return Err(Fault::Unsupported("an encrypted zip archive".into()));
            }
            CompressionMethod::STORE => Storage::Plain(stored),
            CompressionMethod::DEFLATE => Storage::Deflated(stored, file.size()),
            method => return Err(Fault::Unsupported(format!("the zip compression {method}"))),
        };
        limits::tensor_bytes(source.len()).check(storage.len())?;
        // PyTorch writes 0 when told not to compute checksums.
        let checksum = Some(file.crc32()).filter(|&checksum| checksum != 0);
        entries.insert(
            String::from_utf8_lossy(file.name_raw()).into(),
            Stored { storage, checksum, big_endian: false },
        );
    }
    Ok(entries)
}

pub(super) fn is_legacy(head: &[u8]) -> bool {
    // After no header, PROTO, or PROTO and FRAME.
    [0, 2, 11]
        .into_iter()
        .filter_map(|start| head.get(start..))
        .any(|rest| MAGIC.iter().any(|magic| rest.starts_with(magic)))
}

pub(super) fn parse_legacy(source: &Source) -> Result<Contents, Fault> {
    let (object, storages) = legacy_parts(source)?;
    pickle::flatten(&object, &storages, Format::TorchLegacy)
}

/// Outside `torch.save`, each storage pickles itself as the bytes of a whole legacy file.
pub(super) fn embedded_storages(pickle: &mut Pickle, file_bytes: u64) -> Result<Storages, Fault> {
    let (mut storages, mut total) = (Storages::new(), 0u64);
    for id in 0..pickle.nodes.len() {
        let Some(bytes) = pickle.embedded_file(id) else { continue };
        total = total.saturating_add(bytes.len());
        limits::embedded_bytes(file_bytes).check(total)?;
        let (inner, mut inner_storages) = legacy_parts(&bytes.decoded()?)?;
        let (described, stored) = (inner.storage_id(inner.root))
            .and_then(|described| {
                inner_storages.remove(described.key).map(|data| (described, data))
            })
            .ok_or_else(|| Fault::malformed("the bytes of a pickled storage hold no storage"))?;
        let (key, dtype, count) = (id.to_string(), described.dtype, described.count);
        storages.insert(key.clone(), stored);
        pickle.embedded.insert(id, Embedded { key, dtype, count });
    }
    Ok(storages)
}

/// Five pickles (magic number, version, system, the object, the storages' keys), then each storage's count and bytes.
fn legacy_parts(source: &Source) -> Result<(Pickle, Storages), Fault> {
    let mut input = Input::new(source);
    for _ in 0..3 {
        pickle::parse(&mut input)?;
    }
    let object = pickle::parse(&mut input)?;
    let keys = pickle::parse(&mut input)?;
    let references =
        (0..object.nodes.len()).filter(|&id| matches!(object.nodes[id], Node::Persistent(_)));
    let dtypes: HashMap<_, _> =
        references.filter_map(|id| object.storage_id(id)).map(|id| (id.key, id.dtype)).collect();

    let mut storages = Storages::new();
    for &key in keys
        .sequence(keys.root)
        .ok_or_else(|| Fault::malformed("the list of storages is missing"))?
    {
        let (key, dtype) = keys
            .text(key)
            .and_then(|key| dtypes.get_key_value(key))
            .ok_or_else(|| Fault::malformed("a storage is listed that no tensor describes"))?;
        let bytes = input.unsigned::<8>()?.saturating_mul(dtype.size() as u64);
        let storage = Storage::Plain(input.skip(bytes)?);
        storages.insert((*key).to_owned(), Stored { storage, checksum: None, big_endian: false });
    }
    Ok((object, storages))
}
