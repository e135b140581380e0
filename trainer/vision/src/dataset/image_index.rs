//! Finding the image of a data set that another source speaks of.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::file_names::SPLIT_FOLDER_REACH;
use super::files::folded;
use super::{Dataset, Record, Split, path_as_text};

/// What another source says of an image. The file goes before the name, and the name before the id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ImageMention {
    /// The canonical path of its file on this machine.
    pub file: Option<PathBuf>,
    /// Its path, or the end of that, on any machine.
    pub name: Option<String>,
    /// Its id.
    pub id: Option<i64>,
    /// Its id as written, if that is no number. Ultralytics writes the file's stem there.
    pub text_id: Option<String>,
}

impl ImageMention {
    /// The mention by a name alone.
    pub fn of_name(name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..Self::default() }
    }

    /// The mention of a file on this machine.
    pub fn of_file(path: &Path) -> Self {
        let name = path_as_text(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        Self { file: path.canonicalize().ok(), ..Self::of_name(&name) }
    }
}

impl std::fmt::Display for ImageMention {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.name, &self.text_id) {
            (Some(name), _) => write!(f, "with the `file_name` {name:?}"),
            (_, Some(text)) => write!(f, "{text:?}"),
            _ => write!(f, "{}", self.id.unwrap_or_default()),
        }
    }
}

/// Which record an [`ImageMention`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// This one.
    Found {
        /// Its index.
        record: usize,
        /// How well it fits: the number of parts of the path that agree, or more for the very file.
        closeness: usize,
    },
    /// These two, and perhaps more, fit equally well.
    Several(usize, usize),
    /// None.
    Nothing,
}

/// More than any path has parts.
const SAME_FILE: usize = 1 << 12;

/// A data set's images by file, name and id. Letter case and the kind of slash do not count.
pub struct ImageIndex<'a> {
    records: &'a [Record],
    /// Each path's parts from the last to the first, each followed by `/`, and its record; sorted.
    reversed: Vec<(String, usize)>,
    /// The folders that occur, each with its distance from the file.
    folders: HashSet<(usize, String)>,
    by_id: HashMap<i64, usize>,
    by_stem: OnceCell<HashMap<String, Vec<usize>>>,
    by_file: OnceCell<HashMap<PathBuf, usize>>,
}

impl<'a> ImageIndex<'a> {
    /// Indexes the records of `dataset`.
    pub fn new(dataset: &'a Dataset) -> Self {
        let (records, mut reversed, mut folders) = (dataset.records(), Vec::new(), HashSet::new());
        for (index, record) in records.iter().enumerate() {
            // Labels that name no file leave the folder's path.
            let path = path_as_text(&record.path);
            if !path.is_empty() && !path.ends_with('/') {
                let parts = parts(&path);
                reversed.push((parts.join("/") + "/", index));
                folders.extend(parts.into_iter().enumerate().skip(1));
            }
        }
        reversed.sort_unstable();
        let by_id = records.iter().map(|record| record.id).zip(0..).collect();
        let (by_stem, by_file) = Default::default();
        Self { records, reversed, folders, by_id, by_stem, by_file }
    }

    /// The record that `image` means.
    pub fn find(&self, image: &ImageMention) -> Lookup {
        if let Some(&record) = image.file.as_ref().and_then(|file| self.by_file().get(file)) {
            return Lookup::Found { record, closeness: SAME_FILE };
        }
        if let Some(name) = image.name.as_ref().filter(|_| !self.reversed.is_empty()) {
            return self.by_name(name, image.id);
        }
        match (image.id.and_then(|id| self.by_id.get(&id)), &image.text_id) {
            (Some(&record), _) => Lookup::Found { record, closeness: 1 },
            (None, Some(text)) => match self.by_name(text, None) {
                Lookup::Nothing => self.by_stem(text),
                found => found,
            },
            (None, None) => Lookup::Nothing,
        }
    }

    /// The record whose file has this name without its extension. Leading zeros do not count.
    pub(crate) fn by_stem(&self, stem: &str) -> Lookup {
        let key = |stem: &str| folded(stem.trim_start_matches('0'));
        let by_stem = self.by_stem.get_or_init(|| {
            let mut by_stem = HashMap::<_, Vec<_>>::new();
            for &(_, index) in &self.reversed {
                let stem = self.records[index].path.file_stem().unwrap_or_default();
                by_stem.entry(key(&path_as_text(stem.as_ref()))).or_default().push(index);
            }
            by_stem
        });
        single(by_stem.get(&key(stem)).into_iter().flatten().copied(), 1)
    }

    fn by_file(&self) -> &HashMap<PathBuf, usize> {
        let real =
            |(index, record): (usize, &Record)| Some((record.path.canonicalize().ok()?, index));
        self.by_file
            .get_or_init(|| self.records.iter().enumerate().rev().filter_map(real).collect())
    }

    /// The records whose paths have the longest ending in common with `name`.
    fn by_name(&self, name: &str, id: Option<i64>) -> Lookup {
        let wanted = parts(name);
        let (mut range, mut ending, mut agreeing) = (&self.reversed[..], String::new(), 0);
        for part in &wanted {
            ending += &format!("{part}/");
            let later = &range[range.partition_point(|(path, _)| *path < ending)..];
            let narrower = &later[..later.partition_point(|(path, _)| path.starts_with(&ending))];
            if narrower.is_empty() {
                // Another folder of this very data set is not just another machine's.
                if self.folders.contains(&(agreeing, part.clone())) {
                    return Lookup::Nothing;
                }
                break;
            }
            (range, agreeing) = (narrower, agreeing + 1);
        }
        let Some((first, _)) = range.first().filter(|_| agreeing > 0) else {
            return Lookup::Nothing;
        };
        let splits = split_of(first.split('/')).zip(split_of(wanted.iter().map(String::as_str)));
        if range.len() == 1 && splits.is_some_and(|(own, other)| own != other) {
            return Lookup::Nothing;
        }
        let mut candidates: Vec<usize> = Vec::new();
        if range.len() > 1 && range.last().is_some_and(|(last, _)| last == first) {
            // Paths that differ in letter case alone, or one file that is listed twice.
            let all = range.iter().map(|&(_, index)| index);
            let file_name = |index: &usize| self.records[*index].path.file_name();
            let exact = name.rsplit(['/', '\\']).next().map(std::ffi::OsStr::new);
            candidates.extend(all.clone().filter(|index| file_name(index) == exact));
            if candidates.len() != 1 {
                candidates = all.filter(|&index| Some(self.records[index].id) == id).collect();
            }
        }
        match candidates[..] {
            [record] => Lookup::Found { record, closeness: agreeing },
            _ => single(range.iter().map(|&(_, index)| index), agreeing),
        }
    }
}

impl Dataset {
    /// Says that the image of the record at `index` is the file at `path`. Do so before inspecting.
    pub fn relocate_image(&mut self, index: usize, path: PathBuf) {
        if let Some(record) = self.records.get_mut(index) {
            record.path = path;
        }
    }
}

fn single(mut records: impl Iterator<Item = usize>, closeness: usize) -> Lookup {
    match (records.next(), records.next()) {
        (Some(one), Some(other)) => Lookup::Several(one, other),
        (Some(record), None) => Lookup::Found { record, closeness },
        (None, _) => Lookup::Nothing,
    }
}

/// The file's name, then its folder's, and so on.
fn parts(path: &str) -> Vec<String> {
    path.rsplit(['/', '\\']).filter(|part| !matches!(*part, "" | "." | "..")).map(folded).collect()
}

fn split_of<'a>(parts: impl Iterator<Item = &'a str>) -> Option<Split> {
    parts.skip(1).take(SPLIT_FOLDER_REACH).find_map(Split::named_by)
}
