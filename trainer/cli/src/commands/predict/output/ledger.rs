//! The hidden list of the label files and videos that `predict` wrote into a folder.
//!
//! It holds their checksums, so a file that someone has corrected is theirs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use railkit_vision::dataset::{PREDICTIONS_LEDGER, path_as_text};

pub(in super::super) struct Ledger {
    folder: PathBuf,
    /// By the path within the folder.
    checksums: BTreeMap<String, u32>,
}

impl Ledger {
    /// Empty if the folder has none. A line that a killed process left unfinished is passed over.
    pub fn of(folder: &Path) -> Self {
        let path = folder.join(PREDICTIONS_LEDGER);
        let file = path.is_file().then(|| File::open(path).ok()).flatten();
        let lines =
            file.into_iter().flat_map(|it| BufReader::new(it).lines().map_while(Result::ok));
        let entries = lines.filter_map(|line| serde_json::from_str::<(String, u32)>(&line).ok());
        Self { folder: folder.to_owned(), checksums: entries.collect() }
    }

    fn key(&self, file: &Path) -> String {
        path_as_text(file.strip_prefix(&self.folder).unwrap_or(file))
    }

    /// Whether `predict` wrote the file, changed since or not.
    pub fn lists(&self, file: &Path) -> bool {
        !self.checksums.is_empty() && self.checksums.contains_key(&self.key(file))
    }

    /// Whether the file is still as `predict` wrote it.
    pub(super) fn is_intact(&self, file: &Path) -> bool {
        let is_file = file.symlink_metadata().is_ok_and(|entry| entry.is_file());
        let written = self.checksums.get(&self.key(file));
        is_file && written.is_some_and(|&it| checksum(file).is_ok_and(|now| now == it))
    }

    /// Deletes those of `files` that are intact, and forgets them.
    pub(super) fn remove(&self, files: &[PathBuf]) -> anyhow::Result<()> {
        let mut left = self.checksums.clone();
        for file in files.iter().filter(|file| self.is_intact(file)) {
            fs::remove_file(file)?;
            left.remove(&self.key(file));
            // This fails unless it is empty. An empty folder would be a class without images.
            _ = file.parent().filter(|&it| it != self.folder).map(fs::remove_dir);
        }
        if left.len() < self.checksums.len() {
            let lines: String = left.iter().map(|(key, &sum)| line(key, sum)).collect();
            railkit_checkpoint::write_atomically(
                self.folder.join(PREDICTIONS_LEDGER),
                lines.as_bytes(),
            )?;
        }
        Ok(())
    }

    /// Notes a file as it is now, for later calls. One write to the list's end needs no lock.
    pub(super) fn add(&self, file: &Path) -> io::Result<()> {
        let line = line(&self.key(file), checksum(file)?);
        let path = self.folder.join(PREDICTIONS_LEDGER);
        File::options().append(true).create(true).open(path)?.write_all(line.as_bytes())
    }
}

fn line(key: &str, checksum: u32) -> String {
    format!("{}\n", serde_json::json!([key, checksum]))
}

fn checksum(file: &Path) -> io::Result<u32> {
    let (mut reader, mut hasher) = (BufReader::new(File::open(file)?), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let length = bytes.len();
        hasher.update(bytes);
        reader.consume(length);
    }
    Ok(hasher.finalize())
}
