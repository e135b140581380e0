//! Finding the files that labels speak of, on whatever system the labels were written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use walkdir::{DirEntry, WalkDir};

use crate::{Error, Result};

pub(super) const IMAGE_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "jfif"];

/// The image files in and below `dir`, sorted, without hidden ones such as `._*`.
pub fn image_files(dir: &Path) -> Result<Vec<PathBuf>> {
    files_below(dir, IMAGE_EXTENSIONS)
}

/// The visible files in and below `dir` that have one of `extensions`, sorted.
pub(super) fn files_below(dir: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walk(dir, usize::MAX) {
        // A dangling link to an image is a missing image, which is reported with the others.
        let path = match entry {
            Ok(entry) if entry.file_type().is_dir() => continue,
            Ok(entry) => entry.into_path(),
            Err(error) => match (error.path(), error.io_error()) {
                (Some(path), Some(_)) if error.depth() > 0 && !path.is_dir() => path.to_owned(),
                (path, Some(cause)) => return Err(Error::file(path.unwrap_or(dir), cause)),
                (_, None) => return Err(Error::file(dir, error)),
            },
        };
        if has_extension(&path, extensions) {
            files.push(path);
        }
    }
    Ok(files)
}

/// The visible files and folders down to `depth` below `dir`, sorted.
pub(super) fn walk(dir: &Path, depth: usize) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let visible = |entry: &DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        entry.depth() == 0 || !(name.starts_with(b".") || name == b"__MACOSX")
    };
    let walk = WalkDir::new(dir).follow_links(true).max_depth(depth).sort_by_file_name();
    walk.into_iter().filter_entry(visible)
}

/// The visible folders in `dir`, sorted.
pub(super) fn subfolders(dir: &Path) -> Vec<PathBuf> {
    let folders = walk(dir, 1).flatten().filter(|e| e.depth() == 1 && e.file_type().is_dir());
    folders.map(DirEntry::into_path).collect()
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().nfc().collect()
}

pub(super) fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// A UTF-8 file's text, without its byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut text = std::fs::read_to_string(path).map_err(|cause| Error::file(path, cause))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// A file's trimmed lines, without the blank ones.
pub(super) fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(str::to_owned).collect())
}

/// A number in a label file.
pub(super) fn parse_number(word: &str) -> Result<f64, String> {
    match word.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ if word.contains(',') => {
            Err(format!("{word:?} has a comma; write decimals with a point, and no separators"))
        }
        _ => Err(format!("{word:?} is not a number")),
    }
}

/// A class name as it is compared: trimmed, and with one encoding of accents.
pub(super) fn class_name(name: &str) -> String {
    name.trim().nfc().collect()
}

/// What remains of a name once letter case and the encoding of accents are set aside.
pub(super) fn folded(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_lowercase().nfc().collect() }
}

/// Looks names up as Windows and macOS would. Each folder is listed at most once.
#[derive(Default)]
pub(super) struct Finder {
    listings: HashMap<PathBuf, HashMap<String, PathBuf>>,
}

impl Finder {
    /// The existing file or folder that `name` means, seen from `dir`.
    pub(super) fn find(&mut self, dir: &Path, name: &str) -> Option<PathBuf> {
        let name = name.replace('\\', "/");
        let plain = dir.join(&name);
        if plain.exists() {
            return Some(plain);
        }
        let mut parts = name.split('/').filter(|part| !matches!(*part, "" | "."));
        parts.try_fold(dir.to_owned(), |dir, part| self.listing(&dir).get(&folded(part)).cloned())
    }

    /// Like `find`, but also drops leading folders of `name`: they may be another machine's.
    pub(super) fn find_moved(&mut self, dir: &Path, name: &str) -> Option<PathBuf> {
        let starts = name.match_indices(['/', '\\']).map(|(at, _)| at + 1);
        let mut tails = [0].into_iter().chain(starts).map(|at| &name[at..]);
        tails.find_map(|tail| if tail.is_empty() { None } else { self.find(dir, tail) })
    }

    /// The file in `dir` that is named `stem` and has one of `extensions`.
    pub(super) fn find_stem(
        &mut self,
        dir: &Path,
        stem: &str,
        extensions: &[&str],
    ) -> Option<PathBuf> {
        extensions.iter().find_map(|extension| self.find(dir, &format!("{stem}.{extension}")))
    }

    fn listing(&mut self, dir: &Path) -> &HashMap<String, PathBuf> {
        self.listings.entry(dir.to_owned()).or_insert_with(|| {
            let from_here = Path::new(".").join(dir);
            let entries = walk(&from_here, 1).flatten().filter(|e| e.depth() == 1);
            let named = |e: DirEntry| (folded(&name_of(e.path())), dir.join(e.file_name()));
            entries.map(named).collect()
        })
    }
}
