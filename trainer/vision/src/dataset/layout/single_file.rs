//! One label file as the data. The user chose it, so other labels in its folder are no concern.

use std::path::{Path, PathBuf};

use super::choice;
use crate::dataset::files::{folder_above, has_extension, parent_of};
use crate::dataset::formats::ParsedFolder;
use crate::dataset::scan::{FileKind, Listing};
use crate::dataset::{LabelFormat, ProblemKind, Split};
use crate::{Error, Result};

/// How far below the file's folder its images are looked for.
const DEPTH: usize = 4;

pub fn read(file: &Path, format: Option<LabelFormat>) -> Result<ParsedFolder> {
    if !file.is_file() {
        return Err(Error::file(file, "is neither a file nor a folder"));
    }
    let (kind, format) = kind_of_file(file, format)?;
    let is_yolo = format == LabelFormat::Yolo;
    let read = |root: &Path, images, mut labels: Vec<(PathBuf, FileKind)>| {
        labels.retain(|(_, own)| is_yolo && matches!(own, FileKind::YoloLabels | FileKind::Blank));
        labels.push((file.to_owned(), kind));
        choice::choose(&Listing::new(root.to_owned(), images, labels), Some(format))
    };
    let finds_images = |reading: &ParsedFolder| {
        reading.records().any(|(.., r)| !r.annotations.is_empty() && r.path.is_file())
    };
    let here = parent_of(file);
    let mut reading = read(here, Vec::new(), Vec::new());
    // A folder is listed only if the images are not where the file says: it may be a home folder.
    if !reading.as_ref().map_or(!is_yolo, finds_images)
        && let Some((dir, listing)) = nearest_listing(here, !is_yolo)
    {
        let mut found = read(&dir, listing.images.files().to_vec(), listing.labels)?;
        found.findings.retain(|problem| !is_yolo || problem.kind != ProblemKind::Unexplained);
        if finds_images(&found) {
            reading = Ok(found);
        }
    }
    let mut reading = reading?;
    // Whatever its name, a lone file of one split is all the data that there is.
    if !is_yolo && reading.splits.len() == 1 {
        reading.splits = reading.splits.into_values().map(|all| (Split::Train, all)).collect();
    }
    Ok(reading)
}

/// The listing of `here` if it has images, or else of the folder above.
fn nearest_listing(here: &Path, may_ascend: bool) -> Option<(PathBuf, Listing)> {
    let listed = |dir: PathBuf| {
        let dir = if dir.as_os_str().is_empty() { ".".into() } else { dir };
        let listing = Listing::of(&dir, DEPTH).ok()?;
        (!listing.images.files().is_empty()).then_some((dir, listing))
    };
    listed(here.to_owned()).or_else(|| may_ascend.then(|| folder_above(here)).and_then(listed))
}

/// What a file that the user named is read as. Its format's reader says what is wrong with it.
fn kind_of_file(file: &Path, format: Option<LabelFormat>) -> Result<(FileKind, LabelFormat)> {
    const KINDS: [(FileKind, LabelFormat, &[&str]); 6] = [
        (FileKind::YoloSettings, LabelFormat::Yolo, &["yaml", "yml", "data"]),
        (FileKind::Table, LabelFormat::Csv, &["csv", "tsv"]),
        (FileKind::Voc, LabelFormat::Voc, &["xml"]),
        (FileKind::Cvat, LabelFormat::Cvat, &[]),
        (FileKind::LabelMe, LabelFormat::LabelMe, &[]),
        (FileKind::Coco, LabelFormat::Coco, &[]),
    ];
    let found = match (format, FileKind::of(file)) {
        (Some(format), _) => KINDS.iter().find(|known| known.1 == format),
        (None, Some(FileKind::Unread(format))) => {
            return Err(Error::file(file, choice::not_read(format)));
        }
        (None, kind) => (KINDS.iter().find(|known| Some(known.0) == kind))
            .or_else(|| KINDS.iter().find(|known| has_extension(file, known.2)))
            .or(KINDS.last()),
    };
    let no_folder = || Error::file(file, "is a file, but --label-format classes needs a folder");
    found.map(|&(kind, format, _)| (kind, format)).ok_or_else(no_folder)
}
