//! The layout of `huggingface_hub`: `refs/main` names a commit, and `snapshots/COMMIT/FILE` links to `blobs/HASH`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_checkpoint::{Checkpoint, Error, write_atomically};
use tempfile::NamedTempFile;

use super::address::Address;
use super::client::Client;
use super::download::download;
use crate::console::{printable, shown};
use crate::digest::{sha256, sha256_of_file};

/// How the names of unfinished downloads start. The hub's hash follows, if it is known.
const UNFINISHED: &str = "railkit-";

/// The cache's folder for one repository or URL.
pub(super) struct Entry {
    folder: PathBuf,
    locks: PathBuf,
}

impl Entry {
    pub fn of_repository(cache: &Path, repository: &str) -> Self {
        Self::new(cache, &format!("models--{}", repository.replace('/', "--")))
    }

    pub fn of_url(home: &Path, address: &Address) -> Self {
        Self::new(&home.join("railkit"), &sha256(address.url.as_bytes()))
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
            format!("cannot write {}; set HF_HOME to another folder", shown(&self.locks))
        })?;
        // Some network file systems have no locks. The download is then merely done twice.
        let _ = file.lock();
        Ok(file)
    }

    /// The file gets its name only once it is whole, synced and known to be a checkpoint. `None` if the
    /// server has no such file.
    pub fn download(&self, file: &str, address: Address) -> Result<Option<PathBuf>> {
        let blobs = self.folder.join("blobs");
        fs::create_dir_all(&blobs).with_context(|| format!("cannot create {}", shown(&blobs)))?;
        let mut client = Client::new(address);
        client.ask_for_description();
        let mut partial = unfinished(&blobs, client.stated.sha256.as_deref())?;
        let outcome = download(&mut client, partial.as_file_mut());
        // Only the hash can show that a later start went on with the same file.
        let is_resumable =
            client.stated.sha256.is_some() && partial.as_file().metadata()?.len() > 0;
        partial.disable_cleanup(outcome.is_err() && is_resumable);
        if !outcome? {
            return Ok(None);
        }
        partial.as_file().sync_all()?;
        let (hash, Client { address, stated, .. }) = (sha256_of_file(partial.path())?, client);
        ensure!(
            stated.sha256.is_none_or(|stated| stated == hash),
            "the download of {address} has the wrong SHA-256"
        );
        match Checkpoint::open(partial.path()) {
            Err(Error::Read { fault, .. }) => bail!("{address}: {}", printable(&fault.to_string())),
            opened => drop(opened?),
        }
        partial.persist(blobs.join(&hash))?;

        // A plain file server names no commit.
        let commit = stated.commit.as_deref().unwrap_or(&hash[..40]);
        let snapshot = self.folder.join("snapshots").join(commit);
        fs::create_dir_all(&snapshot)?;
        fs::create_dir_all(self.folder.join("refs"))?;
        let path = snapshot.join(file);
        if link(&Path::new("../../blobs").join(&hash), &path).is_err() {
            // Where there are no links, or a stale one is in the way, the snapshot holds the file itself.
            fs::rename(blobs.join(&hash), &path)?;
        }
        write_atomically(self.folder.join("refs/main"), commit.as_bytes())?;
        Ok(Some(path))
    }
}

/// A file to download into, with what an earlier start got of the file with this hash.
fn unfinished(blobs: &Path, hash: Option<&str>) -> Result<NamedTempFile> {
    let prefix = format!("{UNFINISHED}{}", hash.unwrap_or_default());
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).suffix(".incomplete");
    let path = builder.make_in(blobs, |path| File::create_new(path))?.into_temp_path();
    for entry in
        fs::read_dir(blobs)?.flatten().filter(|entry| path.file_name() != Some(&entry.file_name()))
    {
        let name = entry.file_name().to_string_lossy().into_owned();
        if hash.is_some() && name.starts_with(&prefix) {
            fs::rename(entry.path(), &path)?;
        } else if name.starts_with(UNFINISHED) && (hash.is_some() || name.len() < 64) {
            // Of another version, or of no known one. While the hub is silent, one with a hash stays.
            fs::remove_file(entry.path())?;
        }
    }
    Ok(NamedTempFile::from_parts(File::options().write(true).open(&path)?, path))
}

fn link(target: &Path, path: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, path);
}
