//! Listing a folder without its hidden files.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, Result};

/// The visible files in `dir` and in the folders to `enter` below it, sorted.
pub fn files_below(dir: &Path, enter: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    walk(dir, usize::MAX, enter).filter_map(|entry| file_of(entry).transpose()).collect()
}

/// The path of a file or a dangling link, which stands for a missing file. Pipes would block.
pub fn file_of(entry: walkdir::Result<DirEntry>) -> Result<Option<PathBuf>> {
    match entry {
        Ok(entry) => Ok(entry.file_type().is_file().then(|| entry.into_path())),
        Err(error) => match (error.path(), error.io_error()) {
            (Some(path), Some(_)) if error.depth() > 0 && !path.is_dir() => Ok(Some(path.into())),
            (path, Some(cause)) => Err(Error::file(path.unwrap_or(Path::new("")), cause)),
            // A link to a folder above, whose files are listed anyway.
            (_, None) => Ok(None),
        },
    }
}

/// The visible files and folders down to `depth` below `dir`, sorted, in the folders to `enter`.
pub fn walk(
    dir: &Path,
    depth: usize,
    enter: fn(&Path) -> bool,
) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    const SYSTEM_FOLDERS: [&str; 4] = ["__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"];
    let visible = move |entry: &DirEntry| {
        let name = entry.file_name();
        let hidden =
            name.as_encoded_bytes().starts_with(b".") || SYSTEM_FOLDERS.iter().any(|n| name == *n);
        entry.depth() == 0 || (!hidden && (!entry.file_type().is_dir() || enter(entry.path())))
    };
    let walk = WalkDir::new(dir).follow_links(true).max_depth(depth).sort_by_file_name();
    walk.into_iter().filter_entry(visible)
}
