//! `metrics.jsonl`, which a resumed run cuts back to its checkpoint, and the TensorBoard events.
//!
//! A running TensorBoard keeps its place in each event file, so none is ever shortened. Each start
//! of a run adds a file, which tells TensorBoard to forget the steps that are repeated.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tensorboard;
use crate::{Error, Result, Row};

pub(crate) const METRICS: &str = "metrics.jsonl";

/// The length of `metrics.jsonl`, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LogOffset {
    metrics: u64,
}

impl LogOffset {
    /// Keeps everything.
    pub const END: Self = Self { metrics: u64::MAX };
}

pub(crate) struct MetricsLog {
    metrics: Appender,
    events: Appender,
}

impl MetricsLog {
    /// Opens the files in `folder` and drops the rows that follow `offset`. TensorBoard is told of
    /// `config` at each start, as a resumed run may have another.
    pub fn open(folder: &Path, offset: LogOffset, config: Option<&Value>) -> Result<Self> {
        let mut metrics = Appender::open(folder.join(METRICS))?;
        let rows = read_rows(&metrics.path, offset.metrics.min(metrics.length));
        let Rows { kept, kept_bytes, dropped } = rows.map_err(Error::io("read", &metrics.path))?;
        let next = kept.iter().map(|row| row.step.saturating_add(1)).max().unwrap_or(0);
        let repeated = dropped.iter().map(|row| row.step).fold(next, u64::min);

        let mut events = Appender::open(tensorboard::next_file(folder)?)?;
        let mut opening = tensorboard::header(repeated);
        opening
            .extend(config.into_iter().flat_map(|config| tensorboard::settings(config, repeated)));
        // TensorBoard forgets whole steps, and the checkpoint's own may have rows on both sides.
        opening
            .extend(kept.iter().filter(|row| row.step >= repeated).flat_map(tensorboard::record));
        events.append(&opening)?;
        metrics.cut(kept_bytes)?;
        Ok(Self { metrics, events })
    }

    pub fn write(&mut self, row: &Row) -> Result<()> {
        let mut line = serde_json::to_vec(row).expect("a row has only text keys");
        line.push(b'\n');
        self.metrics.append(&line)?;
        self.events.append(&tensorboard::record(row))
    }

    /// Makes all rows durable, so that no checkpoint is ahead of them, and marks their end.
    pub fn sync(&mut self) -> Result<LogOffset> {
        self.events.sync()?;
        Ok(LogOffset { metrics: self.metrics.sync()? })
    }
}

#[derive(Default)]
struct Rows {
    kept: Vec<Row>,
    /// The end of the last whole line that is kept, so that no row is appended to a torn one.
    kept_bytes: u64,
    dropped: Vec<Row>,
}

/// The rows that end within the first `limit` bytes, and the others. A torn line is no row.
fn read_rows(path: &Path, limit: u64) -> io::Result<Rows> {
    let (mut rows, mut end) = (Rows::default(), 0);
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        let line = line?;
        end += line.len() as u64 + 1;
        let row = serde_json::from_slice::<Row>(&line).ok();
        if end <= limit {
            rows.kept.extend(row);
            rows.kept_bytes = end;
        } else {
            rows.dropped.extend(row);
        }
    }
    Ok(rows)
}

/// An unbuffered file, so that a row is there for readers as soon as it is written.
struct Appender {
    path: PathBuf,
    file: File,
    length: u64,
}

impl Appender {
    fn open(path: PathBuf) -> Result<Self> {
        let open = || {
            let file = File::options().create(true).append(true).open(&path)?;
            Ok((file.metadata()?.len(), file))
        };
        let (length, file) = open().map_err(Error::io("open", &path))?;
        Ok(Self { path, file, length })
    }

    fn cut(&mut self, length: u64) -> Result<()> {
        self.length = length;
        // Windows cannot shorten a file through a handle that only appends.
        let file = File::options().write(true).open(&self.path);
        file.and_then(|file| file.set_len(self.length)).map_err(Error::io("write", &self.path))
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
