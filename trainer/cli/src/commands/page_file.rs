//! The HTML file that `eval` or `compare` writes.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::console::shown;

/// A path that a command may write its page to.
pub(super) struct PageFile<'a> {
    path: &'a Path,
    /// The command, by which it knows its own pages.
    pub generator: String,
}

impl<'a> PageFile<'a> {
    /// Refuses a file that `railkit COMMAND` has not written, unless it may be replaced by `force`.
    pub fn new(path: &'a Path, command: &str, force: bool) -> Result<Self> {
        let generator = format!("railkit {command}");
        ensure!(!path.is_dir(), "{} is a folder; name the HTML file to write", shown(path));
        let is_own = || {
            !path.is_symlink() && railkit_report::generator_of(path).as_ref() == Some(&generator)
        };
        ensure!(
            force || path.symlink_metadata().is_err() || is_own(),
            "{} was not written by `{generator}`, and would be lost; name another file, or give --force",
            shown(path)
        );
        Ok(Self { path, generator })
    }

    pub fn write(&self, page: &str) -> Result<()> {
        if let Some(folder) = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
            std::fs::create_dir_all(folder)
                .map_err(|cause| anyhow::anyhow!("cannot make {}: {cause}", shown(folder)))?;
        }
        railkit_checkpoint::write_atomically(self.path, page.as_bytes())?;
        tracing::info!("wrote {}", shown(self.path));
        Ok(())
    }
}
