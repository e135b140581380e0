//! The names in a store's folder, and the renames that keep every visible state whole.
//!
//! `step-N` is a state. `step-N.partial` is one being written or removed, and is never read. `step-N.replaced` is the
//! earlier state of a step that is being saved again; it counts until the new one has its name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::durable::{rename, sync_folder};

const PARTIAL: &str = "partial";
const REPLACED: &str = "replaced";

/// The step and the suffix of each of our entries.
fn entries(folder: &Path) -> io::Result<Vec<(u64, String, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let step =
            path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix("step-")?.parse().ok());
        if let Some(step) = step.filter(|_| path.is_dir()) {
            found.push((
                step,
                path.extension().unwrap_or_default().to_string_lossy().into_owned(),
                path,
            ));
        }
    }
    Ok(found)
}

/// The states by step. A folder that does not exist has none.
pub(crate) fn states(folder: &Path) -> io::Result<BTreeMap<u64, PathBuf>> {
    let mut states = BTreeMap::new();
    if folder.try_exists()? {
        for (step, suffix, path) in entries(folder)? {
            if suffix.is_empty() || (suffix == REPLACED && !states.contains_key(&step)) {
                states.insert(step, path);
            }
        }
    }
    Ok(states)
}

/// Has `write` fill a folder, then gives it the name of `step`.
pub(super) fn publish(
    folder: &Path,
    step: u64,
    write: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let target = path_of(folder, step);
    let partial = target.with_extension(PARTIAL);
    let published = (|| {
        fs::create_dir(&partial)?;
        write(&partial)?;
        sync_folder(&partial)?;
        if target.exists() {
            rename(&target, &target.with_extension(REPLACED))?;
        }
        rename(&partial, &target)?;
        sync_folder(folder)
    })();
    published.and(tidy(folder))
}

pub(super) fn path_of(folder: &Path, step: u64) -> PathBuf {
    folder.join(format!("step-{step:08}"))
}

/// Renames first, so that a kill never leaves half a state under a state's name.
pub(super) fn remove(state: &Path) -> io::Result<()> {
    let partial = state.with_extension(PARTIAL);
    rename(state, &partial)?;
    fs::remove_dir_all(partial)
}

/// Finishes or undoes whatever was interrupted.
pub(super) fn tidy(folder: &Path) -> io::Result<()> {
    let entries = entries(folder)?;
    for (_, _, path) in entries.iter().filter(|(_, suffix, _)| suffix == PARTIAL) {
        fs::remove_dir_all(path)?;
    }
    for (_, _, path) in entries.iter().filter(|(_, suffix, _)| suffix == REPLACED) {
        let target = path.with_extension("");
        if target.exists() { remove(path)? } else { rename(path, &target)? }
    }
    Ok(())
}
