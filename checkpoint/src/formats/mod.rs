//! One module for each format, and the choice among them.

mod detect;
#[cfg(feature = "mindspore")]
mod mindspore;
#[cfg(any(feature = "pytorch", feature = "paddle"))]
mod plain_pickle;
pub(crate) mod safetensors;
mod sharded;
#[cfg(any(feature = "pytorch", feature = "paddle"))]
mod torch_legacy;
#[cfg(feature = "pytorch")]
pub(crate) mod torch_zip;

use std::io::Read;
use std::path::Path;

pub(crate) use self::sharded::index_in;
use crate::contents::Contents;
use crate::source::Source;
use crate::{Fault, Format, Result, limits};

/// Like [`parse`], but follows an index to the shards beside it.
pub(crate) fn parse_file(source: &Source, path: &Path) -> Result<Contents> {
    match format_of(source) {
        Ok(Format::Sharded) => sharded::parse(source, path),
        _ => parse(source).map_err(|fault| fault.at(path)),
    }
}

pub(crate) fn parse(source: &Source) -> Result<Contents, Fault> {
    let contents = match format_of(source)? {
        Format::Safetensors => safetensors::parse(source),
        Format::Sharded => Err(Fault::UnknownFormat),
        #[cfg(feature = "pytorch")]
        Format::TorchZip => torch_zip::parse(source),
        #[cfg(feature = "pytorch")]
        Format::TorchLegacy => torch_legacy::parse(source),
        #[cfg(not(feature = "pytorch"))]
        Format::TorchZip | Format::TorchLegacy => Err(Fault::FeatureOff { feature: "pytorch" }),
        #[cfg(any(feature = "pytorch", feature = "paddle"))]
        Format::Pickle => plain_pickle::parse(source),
        #[cfg(not(any(feature = "pytorch", feature = "paddle")))]
        Format::Pickle => Err(Fault::FeatureOff { feature: "paddle" }),
        #[cfg(feature = "mindspore")]
        Format::MindSpore => mindspore::parse(source),
        #[cfg(not(feature = "mindspore"))]
        Format::MindSpore => Err(Fault::FeatureOff { feature: "mindspore" }),
    }?;
    let bytes = contents
        .tensors
        .values()
        .fold(0u64, |sum, entry| sum.saturating_add(entry.info.bytes() as u64));
    limits::tensor_bytes(source.len()).check(bytes)?;
    Ok(contents)
}

fn format_of(source: &Source) -> Result<Format, Fault> {
    let mut head = Vec::new();
    source.reader().take(512).read_to_end(&mut head)?;
    detect::detect(&head, source.len())
}
