//! What `torch.save` wrote before PyTorch 1.6: a pickle whose tensors are views of the storages that follow it.

use std::collections::HashMap;

use crate::contents::Contents;
use crate::pickle::{self, Embedded, Input, Node, Pickle, Storages, Stored};
use crate::source::Source;
use crate::storage::Storage;
use crate::{Fault, Format, limits};

pub(super) fn parse(source: &Source) -> Result<Contents, Fault> {
    let (object, storages) = parts(source)?;
    pickle::flatten(&object, &storages, Format::TorchLegacy)
}

/// Outside `torch.save`, each storage pickles itself as the bytes of a whole legacy file.
pub(super) fn embedded_storages(pickle: &mut Pickle, file_bytes: u64) -> Result<Storages, Fault> {
    let (mut storages, mut total) = (Storages::new(), 0u64);
    for id in 0..pickle.nodes.len() {
        let Some(bytes) = pickle.embedded_file(id) else { continue };
        total = total.saturating_add(bytes.len());
        limits::embedded_bytes(file_bytes).check(total)?;
        let (inner, mut inner_storages) = parts(&bytes.decoded()?)?;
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
fn parts(source: &Source) -> Result<(Pickle, Storages), Fault> {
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
