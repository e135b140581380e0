//! The names that images have in results.

use std::collections::HashSet;
use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf};

use super::{Dataset, Record, Split};

/// A split's folder lies this near to its images, as in `valid/images/a.jpg`.
pub(super) const SPLIT_FOLDER_REACH: usize = 2;

impl Dataset {
    /// The name of each image in results, in the order of the records.
    ///
    /// It is the end of the image's path: as many folders as tell the images apart, and the folder
    /// of its split. It is never absolute.
    pub fn file_names(&self) -> Vec<PathBuf> {
        let parts = self.parts_that_tell_apart();
        let name = |record| self.name_by_class(record).unwrap_or_else(|| name(record, parts));
        self.records.iter().map(name).collect()
    }

    /// One of [`Self::file_names`]. With boxes it looks at every image, so do not call it for each.
    pub fn file_name(&self, record: &Record) -> PathBuf {
        self.name_by_class(record).unwrap_or_else(|| name(record, self.parts_that_tell_apart()))
    }

    /// The path from the class folder on.
    fn name_by_class(&self, record: &Record) -> Option<PathBuf> {
        let within = record.class.and(record.path.strip_prefix(&self.source).ok())?;
        (within.is_relative() && within.file_name().is_some()).then(|| within.to_owned())
    }

    fn parts_that_tell_apart(&self) -> usize {
        let distinct = |parts: usize| {
            let tails = self.records.iter().map(|record| tail(&record.path, parts));
            tails.collect::<HashSet<_>>().len()
        };
        let all = distinct(usize::MAX);
        (1..).find(|&parts| distinct(parts) == all).unwrap_or(usize::MAX)
    }
}

impl Record {
    /// The id for results files: text where the labels have text, as pycocotools needs it.
    pub fn written_id(&self) -> serde_json::Value {
        self.text_id.as_deref().map_or(self.id.into(), Into::into)
    }
}

fn name(record: &Record, parts: usize) -> PathBuf {
    let names_split = |folder: &Path| {
        folder.file_name().is_some_and(|name| Split::named_by(&name.to_string_lossy()).is_some())
    };
    let split = record.path.ancestors().skip(1).take(SPLIT_FOLDER_REACH).position(names_split);
    tail(&record.path, parts.max(split.map_or(0, |folders| folders + 2)))
}

fn tail(path: &Path, parts: usize) -> PathBuf {
    let named: Vec<_> = path.components().filter(|c| matches!(c, Component::Normal(_))).collect();
    named[named.len().saturating_sub(parts)..].iter().collect()
}

/// A path as JSON can hold it: with `/` between folders, and `%E4` for a byte that is not UTF-8.
pub fn path_as_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text += &chunk.valid().replace(MAIN_SEPARATOR, "/");
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}
