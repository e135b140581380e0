//! Writing the many files of one call.
//!
//! `write_atomically` searches the folder for leftovers at each file, which for a folder of pictures
//! would take quadratic time, and ffmpeg needs a path to write to.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::ledger::Ledger;
use crate::console::shown;

/// A file that appears under its name whole, or not at all.
pub(super) struct PartialFile<'a> {
    pub file: NamedTempFile,
    pub path: &'a Path,
}

impl<'a> PartialFile<'a> {
    pub fn create(path: &'a Path) -> io::Result<Self> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        // Created by hand to get the usual permissions: temporary files are private to their owner.
        let file = tempfile::Builder::new()
            .suffix(".partial")
            .make_in(folder, |it| File::create_new(it))?;
        Ok(Self { file, path })
    }

    pub fn persist(self) -> io::Result<()> {
        // A network file system reports a full disk only now.
        self.file.as_file().sync_data()?;
        self.file.persist(self.path).map(drop).map_err(|failure| failure.error)
    }
}

/// Writes a whole file, and notes it in the `ledger`, if one is given.
pub(super) fn save(path: &Path, bytes: &[u8], ledger: Option<&Ledger>) -> Result<()> {
    let write = || {
        let mut partial = PartialFile::create(path)?;
        partial.file.as_file_mut().write_all(bytes)?;
        partial.persist()?;
        ledger.map_or(Ok(()), |ledger| ledger.add(path))
    };
    write().with_context(|| format!("cannot write {}", shown(path)))
}
