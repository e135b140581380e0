//! `metrics.jsonl` and the TensorBoard events, which a resumed run cuts back to its checkpoint.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Row, tensorboard};

pub(crate) const METRICS: &str = "metrics.jsonl";

/// The lengths of the two files, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    metrics: u64,
    events: u64,
}

impl Bookmark {
    /// Keeps everything.
    pub const END: Self = Self { metrics: u64::MAX, events: u64::MAX };
}

pub(crate) struct Journal {
    metrics: Appender,
    events: Appender,
}

impl Journal {
    /// Opens the files in `folder` and drops what follows `bookmark`.
    pub fn open(folder: &Path, bookmark: Bookmark) -> Result<Self> {
        let metrics = Appender::open(folder.join(METRICS), bookmark.metrics)?;
        let mut events = Appender::open(events_path(folder)?, bookmark.events)?;
        if events.length == 0 {
            events.append(&tensorboard::header())?;
        }
        Ok(Self { metrics, events })
    }

    pub fn write(&mut self, row: &Row) -> Result<()> {
        let mut line = serde_json::to_vec(row).expect("a row has only text keys");
        line.push(b'\n');
        self.metrics.append(&line)?;
        self.events.append(&tensorboard::record(row))
    }

    /// Makes all rows durable, so that no checkpoint is ahead of them, and marks their end.
    pub fn bookmark(&mut self) -> Result<Bookmark> {
        Ok(Bookmark { metrics: self.metrics.sync()?, events: self.events.sync()? })
    }
}

/// The event file that we started in `folder`, or the name for a new one.
fn events_path(folder: &Path) -> Result<PathBuf> {
    const SUFFIX: &str = ".railkit";
    let ours = fs::read_dir(folder).map_err(Error::io("list", folder))?.flatten().find(|entry| {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        name.starts_with(tensorboard::FILE_PREFIX) && name.ends_with(SUFFIX)
    });
    let new = format!("{}{:.0}{SUFFIX}", tensorboard::FILE_PREFIX, tensorboard::wall_time());
    Ok(ours.map_or_else(|| folder.join(new), |entry| entry.path()))
}

/// An unbuffered file, so that a row is there for readers as soon as it is written.
struct Appender {
    path: PathBuf,
    file: File,
    length: u64,
}

impl Appender {
    fn open(path: PathBuf, keep: u64) -> Result<Self> {
        let open = || {
            let file = File::options().create(true).write(true).truncate(false).open(&path)?;
            let length = file.metadata()?.len().min(keep);
            file.set_len(length)?;
            Ok((File::options().append(true).open(&path)?, length))
        };
        let (file, length) = open().map_err(Error::io("open", &path))?;
        Ok(Self { path, file, length })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::io("write", &self.path))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn sync(&mut self) -> Result<u64> {
        self.file.sync_data().map_err(Error::io("write", &self.path))?;
        Ok(self.length)
    }
}
