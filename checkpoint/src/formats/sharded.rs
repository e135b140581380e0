//! Hugging Face's `*.index.json`, whose `weight_map` names the file of each tensor.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::detect::text_of;
use crate::contents::Contents;
use crate::error::AtPath;
use crate::source::Source;
use crate::{Error, Fault, Format, Result, durable, limits};

#[derive(Deserialize)]
struct Index {
    weight_map: Option<BTreeMap<String, PathBuf>>,
}

/// The index in a model's folder; safetensors' if there are several.
pub(crate) fn index_in(folder: &Path) -> Result<PathBuf> {
    let files = fs::read_dir(folder).reading(folder)?.flatten().map(|entry| entry.path());
    let indexes = files.filter(|path| path.to_string_lossy().ends_with(".index.json"));
    indexes
        .min_by_key(|path| {
            (!path.to_string_lossy().ends_with(".safetensors.index.json"), path.clone())
        })
        .ok_or_else(|| Error::NoModel {
            path: folder.to_owned(),
            wanted: "`*.index.json` of a sharded checkpoint; name a file in it",
        })
}

pub(super) fn parse(source: &Source, path: &Path) -> Result<Contents> {
    let mut contents = Contents::new(Format::Sharded);
    for (file, names) in read_index(source).map_err(|fault| fault.at(path))? {
        let shard_path = durable::parent(path).join(file);
        let shard = Source::open(&shard_path).reading(&shard_path)?;
        let shard = super::parse(&shard).map_err(|fault| fault.at(&shard_path))?;
        if let Some(name) = names.into_iter().find(|name| !shard.tensors.contains_key(name)) {
            return Err(Error::NoTensor { path: shard_path, name });
        }
        for (name, entry) in shard.tensors {
            contents.add(name, entry).map_err(|fault| fault.at(path))?;
        }
    }
    Ok(contents)
}

/// The tensors' names by shard.
fn read_index(source: &Source) -> Result<BTreeMap<PathBuf, Vec<String>>, Fault> {
    limits::HEADER_BYTES.check(source.len())?;
    let index: Index = serde_json::from_slice(text_of(&source.to_vec()?))
        .map_err(|error| if error.is_eof() { Fault::Truncated } else { Fault::malformed(error) })?;
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for (name, file) in index.weight_map.ok_or(Fault::UnknownFormat)? {
        if !file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Fault::Unsupported(format!(
                "a shard outside the index's folder ({})",
                file.display()
            )));
        }
        shards.entry(file).or_default().push(name);
    }
    Ok(shards)
}
