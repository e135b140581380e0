//! What `torch.save` writes: a zip of `STEM/data.pkl`, whose tensors are views of the storages `STEM/data/KEY`.

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter, Seek, Write};

use serde::{Deserialize, Serialize};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use crate::contents::Contents;
use crate::pickle::{self, Input, Storages, Stored};
use crate::source::Source;
use crate::storage::Storage;
use crate::{FORMAT_VERSION, Fault, Format, Weights, limits};

/// Our own entry. PyTorch reads only the entries that it knows.
const METADATA: &str = "railkit.json";
/// PyTorch's, so that `torch.load(mmap=True)` can use the storages in place.
const ALIGNMENT: u16 = 64;
/// The record that ends a zip file, without its comment of up to 64 KiB.
const END_RECORD: usize = 22;

#[derive(Serialize, Deserialize)]
struct Metadata {
    version: u32,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

pub(super) fn parse(source: &Source) -> Result<Contents, Fault> {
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
    if let Some(stored) = entries.get(&format!("{stem}{METADATA}")) {
        limits::HEADER_BYTES.check(stored.storage.len())?;
    }
    let ours = read(METADATA)?.map(|text| serde_json::from_slice::<Metadata>(&text));
    let ours = ours.transpose().map_err(Fault::malformed)?;
    if let Some(newer) = ours.as_ref().filter(|ours| ours.version > FORMAT_VERSION) {
        return Err(Fault::NewerVersion(newer.version));
    }

    let folder = format!("{stem}data/");
    let storage = |(name, stored): (String, Stored)| {
        Some((name.strip_prefix(&folder)?.to_owned(), Stored { big_endian, ..stored }))
    };
    let storages = entries.into_iter().filter_map(storage).collect();
    let mut contents = pickle::flatten(&pickle, &storages, Format::TorchZip)?;
    if let Some(Metadata { version, metadata }) = ours {
        contents.version = Some(version);
        contents.metadata.extend(metadata.into_iter().map(|(key, text)| (key, text.into())));
    }
    Ok(contents)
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

pub(crate) fn write(
    weights: &Weights,
    subtrees: &[&str],
    out: impl Write + Seek,
) -> io::Result<()> {
    limits::TENSORS.check_for_writing(weights.tensors.len())?;
    let (pickle, storages) = pickle::state_dict(&weights.tensors, subtrees)?;
    let metadata = Metadata { version: FORMAT_VERSION, metadata: weights.metadata.clone() };
    let metadata = serde_json::to_vec(&metadata)?;
    limits::HEADER_BYTES.check_for_writing(metadata.len())?;

    let mut archive = ZipWriter::new(BufWriter::with_capacity(1 << 18, out));
    let mut add = |name: &str, bytes: &[u8]| {
        // Nothing depends on the time or on the zip crate's features, so equal weights give equal bytes.
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::STORE)
            .last_modified_time(DateTime::default())
            .with_alignment(ALIGNMENT)
            .large_file(bytes.len() as u64 >= zip::ZIP64_BYTES_THR);
        archive.start_file(format!("archive/{name}"), options)?;
        archive.write_all(bytes)
    };
    add("data.pkl", &pickle)?;
    add("byteorder", b"little")?;
    add("version", b"3\n")?;
    add(METADATA, &metadata)?;
    for (key, bytes) in storages.into_iter().enumerate() {
        add(&format!("data/{key}"), bytes)?;
    }
    archive.finish()?.flush()
}
