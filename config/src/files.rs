//! Finding and reading the files of one config, on disk or embedded in the program.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Report, Result};
use crate::printable::name_of;
use crate::source::{Source, Span};
use crate::{limits, yaml};

const BUILTIN: &str = "builtin:";

pub(crate) type Embedded = HashMap<PathBuf, Arc<str>>;

pub(crate) struct Files<'a> {
    embedded: &'a Embedded,
    home: Option<String>,
    /// The files whose includes are being read, outermost first.
    open: Vec<(PathBuf, Arc<Source>)>,
    count: usize,
    bytes: usize,
}

impl<'a> Files<'a> {
    pub fn new(embedded: &'a Embedded, home: Option<String>) -> Self {
        Self { embedded, home, open: Vec::new(), count: 0, bytes: 0 }
    }

    /// The file that the file `from` means by `written`.
    pub fn beside(&self, from: &Path, written: &str) -> PathBuf {
        if written.starts_with(BUILTIN) {
            return written.into();
        }
        if let (Some(rest), Some(home)) = (written.strip_prefix("~/"), &self.home) {
            return Path::new(home).join(rest);
        }
        let join = |from: &Path| from.parent().unwrap_or(from).join(written);
        match builtin_name(from) {
            Some(name) if Path::new(written).is_relative() => {
                format!("{BUILTIN}{}", tidy(&join(&name)).display()).into()
            }
            _ => join(from),
        }
    }

    pub fn is_file(&self, path: &Path) -> bool {
        builtin_name(path).map_or_else(|| path.is_file(), |name| self.embedded.contains_key(&name))
    }

    /// The names of the entries of a folder, without extensions; none if it is no folder.
    pub fn stems_in(&self, folder: &Path) -> Vec<String> {
        let paths: Vec<PathBuf> = match builtin_name(folder) {
            Some(name) => {
                let inside = self.embedded.keys().filter_map(|path| path.strip_prefix(&name).ok());
                inside.filter_map(|path| path.iter().next()).map(PathBuf::from).collect()
            }
            None => {
                fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path()).collect()
            }
        };
        let stems = paths.iter().filter_map(|path| path.file_stem()?.to_str());
        let mut stems: Vec<String> = stems.map(str::to_owned).collect();
        stems.sort();
        stems
    }

    /// Reads a file. `asked_at` is the place that names it.
    pub fn read(&mut self, path: &Path, asked_at: Option<&Span>) -> Result<Arc<Source>> {
        let bytes = self.bytes_of(path, limits::FILE_BYTES + 1).map_err(|error| {
            let report = unreadable(path, &error, asked_at);
            let stem = stem(path);
            let stems = self.stems_in(&self.beside(path, "."));
            Error::Read(report.suggest_close(&stem, stems.iter().map(String::as_str)))
        })?;
        self.decode(path, &bytes, asked_at)
    }

    /// Counts a file against the limits and decodes it.
    pub fn decode(
        &mut self,
        path: &Path,
        bytes: &[u8],
        asked_at: Option<&Span>,
    ) -> Result<Arc<Source>> {
        let name = name_of(&tidy(path));
        self.count += 1;
        self.bytes += bytes.len();
        if self.count > limits::FILES || self.bytes > limits::FILE_BYTES {
            let (files, mib) = (limits::FILES, limits::FILE_BYTES >> 20);
            let message =
                format!("{name} takes the config past its limit of {mib} MiB in {files} files");
            return Err(Error::Limit(Report::new(asked_at, message)));
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            Error::Read(unreadable(path, &error, asked_at).hint("save the file as UTF-8"))
        })?;
        Ok(Source::file(
            name,
            yaml::separate_comments(text.trim_start_matches('\u{feff}').to_owned()),
        ))
    }

    fn bytes_of(&self, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        if let Some(name) = builtin_name(path) {
            let text = self.embedded.get(&name).ok_or(io::ErrorKind::NotFound)?;
            return Ok(text.as_bytes().to_vec());
        }
        let mut bytes = Vec::with_capacity(8 << 10);
        File::open(path)?.take(most as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Notes that the includes of this file come next, until [`Files::leave`].
    pub fn enter(&mut self, path: &Path, source: &Arc<Source>, asked_at: &Span) -> Result<()> {
        // Comparing the texts first keeps system calls off the usual path.
        let is_same = |(open, other): &(PathBuf, Arc<Source>)| {
            let identity = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| tidy(path));
            other.text == source.text && identity(open) == identity(path)
        };
        if self.open.iter().any(is_same) {
            let chain = self.open.iter().map(|(_, open)| open).chain([source]);
            let chain: Vec<&str> = chain.map(|file| file.name.as_str()).collect();
            let message = format!("files include each other: {}", chain.join(" -> "));
            return Err(Error::Cycle(Report::at(asked_at, message)));
        }
        if self.open.len() > limits::DEPTH {
            let message = format!("includes are nested more than {} deep", limits::DEPTH);
            return Err(limits::exceeded(message, asked_at));
        }
        self.open.push((path.to_owned(), Arc::clone(source)));
        Ok(())
    }

    pub fn leave(&mut self) {
        self.open.pop();
    }
}

pub(crate) fn stem(path: &Path) -> String {
    let path = builtin_name(path).unwrap_or_else(|| path.to_owned());
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn unreadable(path: &Path, cause: &dyn std::error::Error, asked_at: Option<&Span>) -> Report {
    Report::new(asked_at, format!("cannot read {}: {cause}", name_of(&tidy(path))))
}

fn builtin_name(path: &Path) -> Option<PathBuf> {
    Some(tidy(Path::new(path.to_str()?.strip_prefix(BUILTIN)?)))
}

/// The path without `.` and `folder/..`.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            _ => tidy.push(component),
        }
    }
    tidy
}
