//! The layout of `huggingface_hub`: `refs/main` names a commit, and `snapshots/COMMIT/FILE` links to `blobs/HASH`.
//! An empty `.no_exist/COMMIT/FILE` records that the commit has no such file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Checkpoint, Error, write_atomically};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::address::Address;
use super::client::Client;
use super::download::download;
use crate::error::DownloadError;
use crate::text::printable;

/// How the names of unfinished downloads start. The hub's hash follows, if it is known.
const UNFINISHED: &str = "railkit-";

/// What a download must be before it is kept. A proxy's login page comes with the status 200 too.
#[derive(Clone, Copy)]
pub(super) enum Content {
    Checkpoint,
    Json,
    Any,
}

impl Content {
    pub fn of(file: &str) -> Self {
        if file.ends_with(".json") { Self::Json } else { Self::Any }
    }

    /// What is wrong with the file, if anything.
    fn fault(self, path: &Path) -> Result<Option<String>, DownloadError> {
        match self {
            Self::Checkpoint => match Checkpoint::open(path) {
                Err(Error::Read { fault, .. }) => Ok(Some(printable(&fault.to_string()))),
                opened => Ok(opened.map(|_| None)?),
            },
            // It is not parsed, because Python writes `NaN` and `Infinity`.
            Self::Json => match fs::read(path)?.trim_ascii() {
                [b'{', .., b'}'] | [b'[', .., b']'] => Ok(None),
                _ => Ok(Some("this is no JSON, or it is cut off".to_owned())),
            },
            Self::Any => Ok(None),
        }
    }
}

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
        Self::new(&home.join("railkit"), &hex(&Sha256::digest(&address.url)))
    }

    fn new(cache: &Path, name: &str) -> Self {
        Self { folder: cache.join(name), locks: cache.join(".locks").join(name) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The commit whose files are used.
    pub fn commit(&self) -> Option<String> {
        Some(fs::read_to_string(self.folder.join("refs/main")).ok()?.trim().to_owned())
    }

    pub fn find(&self, file: &str) -> Option<PathBuf> {
        Some(self.folder.join("snapshots").join(self.commit()?).join(file))
            .filter(|path| path.is_file())
    }

    pub fn is_known_absent(&self, file: &str) -> bool {
        self.commit().is_some_and(|commit| self.absence_record(&commit, file).is_file())
    }

    fn absence_record(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    /// Waits until no other railkit downloads into this entry.
    pub fn lock(&self) -> Result<File, DownloadError> {
        let file = fs::create_dir_all(&self.locks)
            .and_then(|()| File::create(self.locks.join("railkit.lock")))
            .map_err(|source| DownloadError::CacheFolder { path: self.locks.clone(), source })?;
        // Some network file systems have no locks. The download is then merely done twice.
        let _ = file.lock();
        Ok(file)
    }

    /// The file gets its name only once it is whole, synced and known to be `content`. `None` if the
    /// server has no such file.
    pub fn download(
        &self,
        file: &str,
        address: Address,
        content: Content,
    ) -> Result<Option<PathBuf>, DownloadError> {
        let blobs = self.folder.join("blobs");
        create_folder(&blobs)?;
        let mut client = Client::new(address);
        client.fetch_metadata();
        let mut partial = unfinished(&blobs, client.metadata.sha256.as_deref())?;
        let outcome = download(&mut client, partial.as_file_mut());
        let Client { address, metadata, .. } = client;
        // Only the hash can show that a later start went on with the same file.
        let is_resumable = metadata.sha256.is_some() && partial.as_file().metadata()?.len() > 0;
        partial.disable_cleanup(outcome.is_err() && is_resumable);
        if !outcome? {
            if let Some(commit) = &metadata.commit {
                let record = self.absence_record(commit, file);
                record.parent().map_or(Ok(()), create_folder)?;
                File::create(record)?;
            }
            return Ok(None);
        }
        partial.as_file().sync_all()?;
        let (hash, url) = (sha256_of_file(partial.path())?, address.to_string());
        if metadata.sha256.is_some_and(|stated| stated != hash) {
            return Err(DownloadError::WrongHash { url });
        }
        if let Some(cause) = content.fault(partial.path())? {
            return Err(DownloadError::WrongFormat { url, cause });
        }
        partial.persist(blobs.join(&hash)).map_err(io::Error::from)?;
        // A plain file server names no commit. Its files share one snapshot all the same.
        let commit = metadata.commit.or_else(|| self.commit());
        self.add_to_snapshot(commit.as_deref().unwrap_or(&hash[..40]), file, &hash).map(Some)
    }

    fn add_to_snapshot(
        &self,
        commit: &str,
        file: &str,
        blob: &str,
    ) -> Result<PathBuf, DownloadError> {
        let path = self.folder.join("snapshots").join(commit).join(file);
        path.parent().map_or(Ok(()), create_folder)?;
        create_folder(&self.folder.join("refs"))?;
        // Windows makes a link whose target has forward slashes, but cannot follow it.
        let up: PathBuf = std::iter::repeat_n("..", 1 + file.split('/').count()).collect();
        if link(&up.join("blobs").join(blob), &path).is_err() {
            // Where there are no links, or a stale one is in the way, the snapshot holds the file itself.
            fs::rename(self.folder.join("blobs").join(blob), &path)?;
        }
        write_atomically(self.folder.join("refs/main"), commit.as_bytes())?;
        Ok(path)
    }
}

fn create_folder(path: &Path) -> Result<(), DownloadError> {
    fs::create_dir_all(path)
        .map_err(|source| DownloadError::CacheFolder { path: path.to_owned(), source })
}

fn sha256_of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..count]);
    }
    Ok(hex(&hash.finalize()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file to download into, with what an earlier start got of the file with this hash.
fn unfinished(blobs: &Path, hash: Option<&str>) -> io::Result<NamedTempFile> {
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

fn link(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, path);
}
