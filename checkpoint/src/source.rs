//! Positioned reads of a file. A mapping would turn a file that shrinks, or a network fault, into a signal.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::Fault;

/// A range of bytes in a file or in memory. Clones share the file.
#[derive(Clone)]
pub(crate) struct Source {
    backing: Arc<Backing>,
    range: Range<u64>,
}

enum Backing {
    File(File),
    Memory(Vec<u8>),
    Text(Arc<str>),
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Asked before opening, because opening a pipe blocks.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::open(path)?;
        Ok(Self { range: 0..file.metadata()?.len(), backing: Arc::new(Backing::File(file)) })
    }

    pub fn memory(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len() as u64, backing: Arc::new(Backing::Memory(bytes)) }
    }

    pub fn text(text: Arc<str>) -> Self {
        Self { range: 0..text.len() as u64, backing: Arc::new(Backing::Text(text)) }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn slice(&self, offset: u64, len: u64) -> Result<Self, Fault> {
        let end =
            offset.checked_add(len).filter(|&end| end <= self.len()).ok_or(Fault::Truncated)?;
        Ok(Self {
            backing: self.backing.clone(),
            range: self.range.start + offset..self.range.start + end,
        })
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if offset.saturating_add(out.len() as u64) > self.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let start = self.range.start + offset;
        match &*self.backing {
            Backing::File(file) => read_exact_at(file, out, start)?,
            Backing::Memory(bytes) => out.copy_from_slice(&bytes[start as usize..][..out.len()]),
            Backing::Text(text) => {
                out.copy_from_slice(&text.as_bytes()[start as usize..][..out.len()])
            }
        }
        Ok(())
    }

    /// The whole range; the caller has checked its length against a limit.
    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len() as usize];
        self.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    pub fn reader(&self) -> Reader {
        Reader { source: self.clone(), position: 0 }
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match std::os::windows::fs::FileExt::seek_read(
            file,
            &mut out[done..],
            offset + done as u64,
        )? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

/// A cursor of its own over a [`Source`].
pub(crate) struct Reader {
    source: Source,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.len().saturating_sub(self.position).min(out.len() as u64) as usize;
        if count > 0 {
            self.source.read_at(self.position, &mut out[..count])?;
            self.position += count as u64;
        }
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.source.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
