//! Recognising how a data folder is laid out.
//!
//! The folder is listed once. Each format reads the files that are its own, the reading that
//! explains the most is chosen, and whatever it leaves out is reported.

mod agreement;
mod choice;
mod copied;
mod file_kind;
mod index;
mod leftovers;
mod listing;
mod lone_file;
mod outputs;
mod reading;
pub(super) mod split_lists;

use std::path::{Path, PathBuf};

pub(super) use agreement::Statement;
pub(super) use copied::{in_copy, original_folder};
pub(super) use file_kind::FileKind;
pub(super) use index::{Asker, Found, Index, Wanted, is_image_folder};
pub(super) use leftovers::expects_no_labels;
pub(super) use listing::{ILLUSTRATIONS, Listing, Originals, is_copy};
pub(super) use outputs::data_images;
pub(super) use reading::{Part, Reading, disagreement};

use super::{Dataset, LabelFormat, Split};
use crate::{Error, Result};

/// The format of a data folder, and the labels of each of its splits. It prints as a sentence for users.
#[derive(Clone, Debug)]
pub struct Layout {
    dir: PathBuf,
    reading: Reading,
}

impl Layout {
    /// Reads a data folder, or one label file or `data.yaml`, in the format that explains the most.
    ///
    /// Formats that disagree are an error. Other faults become [problems](Dataset::problems).
    pub fn detect(path: &Path) -> Result<Self> {
        Self::detect_as(path, None)
    }

    /// Like [`Layout::detect`], but looks only for labels in `format`, if one is given.
    pub fn detect_as(path: &Path, format: Option<LabelFormat>) -> Result<Self> {
        if !path.metadata().map_err(|cause| Error::file(path, cause))?.is_dir() {
            return Ok(Self { dir: path.to_owned(), reading: lone_file::read(path, format)? });
        }
        let listing = Listing::of(path, usize::MAX)?;
        let mut reading = choice::choose(&listing, format)?;
        let leftovers = leftovers::account_for(&listing, &reading, format.is_some());
        reading.findings.extend(leftovers);
        Ok(Self { dir: listing.root, reading })
    }

    /// The format of the labels.
    pub fn format(&self) -> LabelFormat {
        self.reading.format
    }

    /// Whether the folder itself has this split.
    pub fn has(&self, split: Split) -> bool {
        self.reading.splits.contains_key(&split)
    }

    /// Whether whole images have classes, rather than boxes.
    pub fn is_classification(&self) -> bool {
        self.format() == LabelFormat::Classes
    }

    /// The labels of one of the folder's own splits.
    ///
    /// Fatal problems of the folder as a whole come with every split, its others with the first.
    pub fn open(&self, split: Split) -> Result<Dataset> {
        let Reading { splits, findings, .. } = &self.reading;
        let Some(gathered) = splits.get(&split) else {
            return Err(Error::file(&self.dir, format!("has no {split} split; it is {self}")));
        };
        let (mut dataset, is_first) =
            (gathered.dataset.clone(), splits.keys().next() == Some(&split));
        dataset.problems.extend(findings.iter().filter(|p| is_first || p.kind.is_fatal()).cloned());
        Ok(dataset)
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with", self.format().title())?;
        let short = |place: &PathBuf| match place.strip_prefix(&self.dir) {
            Ok(short) if short.as_os_str().is_empty() => self.dir.display().to_string(),
            short => short.unwrap_or(place).display().to_string(),
        };
        for (number, (split, gathered)) in self.reading.splits.iter().enumerate() {
            let places = match gathered.places.as_slice() {
                [first, more @ ..] if more.len() > 1 => {
                    format!("{} and {} more", short(first), more.len())
                }
                places => places.iter().map(short).collect::<Vec<_>>().join(" and "),
            };
            write!(f, "{} {split} in {places}", if number == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}
