//! The layout of `huggingface_hub`: `refs/main` names a commit, and `snapshots/COMMIT/FILE` links to `blobs/HASH`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use railkit_checkpoint::{Checkpoint, Error, write_atomically};

use super::download::Download;
use crate::digest::sha256;

/// The cache's folder for one repository or URL.
pub(super) struct Entry {
    folder: PathBuf,
    locks: PathBuf,
}

impl Entry {
    pub fn of_repository(cache: &Path, repository: &str) -> Self {
        Self::new(cache, &format!("models--{}", repository.replace('/', "--")))
    }

    pub fn of_url(home: &Path, url: &str) -> Self {
        Self::new(&home.join("railkit"), &sha256(url.as_bytes()))
    }

    fn new(cache: &Path, name: &str) -> Self {
        Self { folder: cache.join(name), locks: cache.join(".locks").join(name) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn find(&self, file: &str) -> Option<PathBuf> {
        let commit = fs::read_to_string(self.folder.join("refs/main")).ok()?;
        Some(self.folder.join("snapshots").join(commit.trim()).join(file))
            .filter(|path| path.is_file())
    }

    /// Waits until no other railkit downloads into this entry.
    pub fn lock(&self) -> Result<File> {
        let file = fs::create_dir_all(&self.locks)
            .and_then(|()| File::create(self.locks.join("railkit.lock")));
        let file = file.with_context(|| {
            format!("cannot write {}; set HF_HOME to another folder", self.locks.display())
        })?;
        // Some network file systems have no locks. The download is then merely done twice.
        let _ = file.lock();
        Ok(file)
    }

    /// The file gets its name only once it is whole, synced and known to be a checkpoint.
    pub fn store(&self, file: &str, mut download: Download) -> Result<PathBuf> {
        let blobs = self.folder.join("blobs");
        fs::create_dir_all(&blobs).with_context(|| format!("cannot create {}", blobs.display()))?;
        // Left by a download that was killed.
        for entry in fs::read_dir(&blobs)?
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("railkit-"))
        {
            fs::remove_file(entry.path())?;
        }
        let mut partial = tempfile::Builder::new()
            .prefix("railkit-")
            .suffix(".incomplete")
            .make_in(&blobs, |path| File::create_new(path))?;
        let hash = download.copy_to(partial.as_file_mut())?;
        partial.as_file().sync_all()?;
        match Checkpoint::open(partial.path()) {
            Err(Error::Read { fault, .. }) => anyhow::bail!("{}: {fault}", download.url),
            opened => drop(opened?),
        }
        partial.persist(blobs.join(&hash))?;

        // A plain file server names no commit.
        let commit = download.commit.as_deref().unwrap_or(&hash[..40]);
        let snapshot = self.folder.join("snapshots").join(commit);
        fs::create_dir_all(&snapshot)?;
        fs::create_dir_all(self.folder.join("refs"))?;
        let path = snapshot.join(file);
        if link(&Path::new("../../blobs").join(&hash), &path).is_err() {
            // Where there are no links, or a stale one is in the way, the snapshot holds the file itself.
            fs::rename(blobs.join(&hash), &path)?;
        }
        write_atomically(self.folder.join("refs/main"), commit.as_bytes())?;
        Ok(path)
    }
}

fn link(target: &Path, path: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, path);
}
