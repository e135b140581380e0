//! Replacing a file so that a crash leaves the old one or the new one.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::Result;
use crate::error::AtPath;

const SUFFIX: &str = ".partial";
const RANDOM_CHARACTERS: usize = 6;

/// Replaces the file at `path` with `bytes`, as [`Weights::save`](crate::Weights::save) does with tensors.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    replace(path, |file| file.write_all(bytes)).writing(path)
}

/// Writes `.NAME.RANDOM.partial` beside `path`, syncs it, renames it and syncs the folder.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = parent(path);
    let mut prefix = OsString::from(".");
    prefix.push(path.file_name().ok_or(io::ErrorKind::IsADirectory)?);
    prefix.push(".");
    remove_abandoned(folder, prefix.as_encoded_bytes());

    let (mut file, partial) = create_partial(folder, &prefix)?;
    let written = write(&mut file).and_then(|()| file.sync_all());
    if let Err(error) = written.and_then(|()| rename(&partial, path)) {
        let _ = fs::remove_file(&partial);
        return Err(error);
    }
    sync_folder(folder)
}

/// `fs::rename`, with patience on Windows. That refuses while a virus scanner, an indexer or a
/// reader has the file open, or any file in the folder.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let is_in_use = |error: &io::Error| {
        cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
    };
    // Ten seconds in all.
    let pauses = (0..10).map(|attempt| Duration::from_millis(10 << attempt));
    retry(|| fs::rename(from, to), is_in_use, pauses)
}

fn retry(
    mut attempt: impl FnMut() -> io::Result<()>,
    may_pass: impl Fn(&io::Error) -> bool,
    pauses: impl IntoIterator<Item = Duration>,
) -> io::Result<()> {
    for pause in pauses {
        match attempt() {
            Err(error) if may_pass(&error) => thread::sleep(pause),
            outcome => return outcome,
        }
    }
    attempt()
}

/// A new, locked file. The `tempfile` crate would add seven dependencies for this.
fn create_partial(folder: &Path, prefix: &OsStr) -> io::Result<(File, PathBuf)> {
    loop {
        let random = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        let mut name = prefix.to_owned();
        name.push(&random[..RANDOM_CHARACTERS]);
        name.push(SUFFIX);
        let path = folder.join(name);
        let file = match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
            file => file?,
        };
        // The lock ends with the process, and so tells a live writer's file from a leftover. Some file systems have none.
        let _ = file.lock();
        // Until it was locked, another writer may have taken it for a leftover.
        if path.try_exists()? {
            return Ok((file, path));
        }
    }
}

/// Removes what killed writers of the same path left. A failure here must not cost the save.
fn remove_abandoned(folder: &Path, prefix: &[u8]) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let random = name
            .as_encoded_bytes()
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_suffix(SUFFIX.as_bytes()));
        if random.is_some_and(|random| random.len() == RANDOM_CHARACTERS)
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the folder's entries durable. Windows and some network file systems have no such call.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind::{NotFound, ResourceBusy};

    use super::*;

    #[test]
    fn only_a_passing_failure_is_tried_again_and_not_for_ever() {
        let outcome = |failures: &[io::ErrorKind]| {
            let mut left = failures.iter();
            let attempt = || left.next().map_or(Ok(()), |&kind| Err(kind.into()));
            let outcome = retry(attempt, |error| error.kind() == ResourceBusy, [Duration::ZERO; 2]);
            outcome.map_err(|error| error.kind())
        };
        assert_eq!(outcome(&[ResourceBusy; 2]), Ok(()));
        assert_eq!(outcome(&[ResourceBusy; 3]), Err(ResourceBusy));
        assert_eq!(outcome(&[NotFound]), Err(NotFound));
    }
}
