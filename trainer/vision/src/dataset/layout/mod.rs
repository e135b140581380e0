//! Recognising how a data folder is laid out.
//!
//! The folder is listed once. Each format reads the files that are its own, the reading that
//! explains the most is chosen, and whatever it leaves out is reported.

mod choice;
mod single_file;
mod unused;

use std::path::{Path, PathBuf};

use super::formats::ParsedFolder;
use super::scan::Listing;
use super::{Dataset, LabelFormat, Split};
use crate::{Error, Result};

/// The format of a data folder, and the labels of each of its splits. It prints as a sentence for users.
#[derive(Clone, Debug)]
pub struct Layout {
    dir: PathBuf,
    reading: ParsedFolder,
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
            return Ok(Self { dir: path.to_owned(), reading: single_file::read(path, format)? });
        }
        let listing = Listing::of(path, usize::MAX)?;
        let mut reading = choice::choose(&listing, format)?;
        let unused = unused::unused_file_problems(&listing, &reading, format.is_some());
        reading.findings.extend(unused);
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
        let ParsedFolder { splits, findings, .. } = &self.reading;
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
