//! One job's hold on its run folder.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::{Error, Result};

const LOCK: &str = ".lock";

/// The system releases it however the process ends.
pub(crate) struct Lock {
    folder: PathBuf,
    /// Kept open, so that a later folder or file of the same name cannot get the same identity.
    held_folder: Handle,
    held_file: Handle,
}

impl Lock {
    /// Creates `folder` if need be, and takes it.
    pub fn take(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).map_err(Error::io("create the output folder", folder))?;
        let mut options = File::options();
        let file = options.create(true).write(true).truncate(false).open(folder.join(LOCK));
        let file = file.map_err(Error::io("write to the output folder", folder))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked(folder.to_owned())),
            // As on Lustre when it is mounted without `flock`.
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Unsupported => {
                tracing::warn!("{} has no file locks: start no other run there", folder.display());
            }
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", folder)(error)),
        }
        Ok(Self {
            folder: folder.to_owned(),
            held_folder: Handle::from_path(folder).map_err(Error::io("lock", folder))?,
            held_file: Handle::from_file(file).map_err(Error::io("lock", folder))?,
        })
    }

    /// Fails if the name now leads elsewhere, where another run's files may lie.
    pub fn check(&self) -> Result<()> {
        let same_folder = Handle::from_path(&self.folder).is_ok_and(|now| now == self.held_folder);
        let file = Handle::from_path(self.folder.join(LOCK));
        let other_lock = file.is_ok_and(|now| now != self.held_file);
        if same_folder && !other_lock { Ok(()) } else { Err(Error::Replaced(self.folder.clone())) }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting shares the file.
        let _ = self.held_file.as_file().unlock();
    }
}
