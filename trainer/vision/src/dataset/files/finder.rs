//! Finding a file whose name was written on another system.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use walkdir::DirEntry;

use super::names::{MAX_PATH_BYTES, name_key, written_path};
use super::walk::walk;

/// Looks names up as Windows and macOS would. Each folder is listed at most once.
#[derive(Default)]
pub struct Finder {
    listings: HashMap<PathBuf, HashMap<Vec<u8>, PathBuf>>,
}

impl Finder {
    /// The existing file or folder that `name` means, seen from `dir`.
    pub fn find(&mut self, dir: &Path, name: &str) -> Option<PathBuf> {
        self.find_path(dir, &written_path(name.as_bytes()))
    }

    pub fn find_path(&mut self, dir: &Path, name: &Path) -> Option<PathBuf> {
        let mut plain = dir.to_owned();
        plain.extend(name.components().filter(|part| *part != Component::CurDir));
        if plain.metadata().is_ok_and(|found| found.is_file() || found.is_dir()) {
            return Some(plain);
        }
        let is_name = |part: &Component| !matches!(part, Component::RootDir | Component::CurDir);
        let mut parts = name.components().filter(is_name).map(Component::as_os_str);
        parts.try_fold(dir.to_owned(), |dir, part| self.listing(&dir).get(&name_key(part)).cloned())
    }

    /// Like `find`, but also drops leading folders of `name`: they may be another machine's.
    pub fn find_moved(&mut self, dir: &Path, name: &str) -> Option<PathBuf> {
        self.find_moved_path(dir, &written_path(name.as_bytes()))
    }

    pub fn find_moved_path(&mut self, dir: &Path, name: &Path) -> Option<PathBuf> {
        let mut tail = name.components();
        while (1..=MAX_PATH_BYTES).contains(&tail.as_path().as_os_str().len()) {
            if let Some(found) = self.find_path(dir, tail.as_path()) {
                return Some(found);
            }
            tail.next();
        }
        None
    }

    fn listing(&mut self, dir: &Path) -> &HashMap<Vec<u8>, PathBuf> {
        self.listings.entry(dir.to_owned()).or_insert_with(|| {
            let from_here = Path::new(".").join(dir);
            let usable = |e: &DirEntry| {
                e.depth() == 1 && (e.file_type().is_file() || e.file_type().is_dir())
            };
            let entries = walk(&from_here, 1, |_| true).flatten().filter(usable);
            entries.map(|e| (name_key(e.file_name()), dir.join(e.file_name()))).collect()
        })
    }
}
