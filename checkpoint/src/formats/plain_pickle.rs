//! A single pickle: Paddle's `.pdparams` and `.pdopt`, or what `pickle.dump` makes of arrays or tensors.

use super::torch_legacy;
use crate::contents::Contents;
use crate::entry::Entry;
use crate::pickle::{self, Id, Input, Pickle};
use crate::source::Source;
use crate::storage::Storage;
use crate::{Fault, Format, TensorInfo};

pub(super) fn parse(source: &Source) -> Result<Contents, Fault> {
    let mut pickle = pickle::parse(&mut Input::new(source))?;
    let storages = torch_legacy::embedded_storages(&mut pickle, source.len())?;
    let mut contents = pickle::flatten(&pickle, &storages, Format::Pickle)?;
    if contents.by_paddle && !cfg!(feature = "paddle") {
        return Err(Fault::FeatureOff { feature: "paddle" });
    }
    let table = |name| pickle.get(pickle.root, name).map_or(&[][..], |table| pickle.entries(table));
    // Under protocols 2 and 3, Paddle cuts a tensor of 1 GiB or more into slices.
    for &(name, record) in table("UnpackBigParamInfor@@") {
        let joined = pickle.text(name).zip(join_slices(&pickle, record, &mut contents));
        let (name, entry) = joined
            .ok_or_else(|| Fault::malformed("the slices of a large tensor do not fit together"))?;
        contents.add(name.to_owned(), entry)?;
    }
    contents.order.retain(|name| contents.tensors.contains_key(name));
    for &(name, internal) in table("StructuredToParameterName@@") {
        if let Some(entry) = pickle.text(name).and_then(|name| contents.tensors.get_mut(name)) {
            entry.mark_as_paddles(pickle.text(internal).unwrap_or_default());
        }
    }
    Ok(contents)
}

fn join_slices(pickle: &Pickle, record: Id, contents: &mut Contents) -> Option<Entry> {
    let names = pickle.sequence(pickle.get(record, "slices")?)?;
    let slices: Vec<_> = names
        .iter()
        .map(|&name| contents.tensors.remove(pickle.text(name)?))
        .collect::<Option<_>>()?;
    if slices.iter().any(|slice| matches!(slice.storage, Storage::Slices(_))) {
        return None;
    }
    let info = TensorInfo {
        dtype: slices.first()?.info.dtype,
        shape: pickle.sizes(pickle.get(record, "OriginShape")?)?,
    };
    Entry::dense(info, Storage::Slices(slices.into_iter().map(|slice| slice.storage).collect()))
        .ok()
}
