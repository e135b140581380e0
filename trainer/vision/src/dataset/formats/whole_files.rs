//! Formats whose files each label many images: COCO, CVAT and CSV.

use std::collections::BTreeMap;
use std::path::Path;

use super::labelled::{self, Labelled, Labels};
use crate::dataset::files::{self, Finder, parent_of};
use crate::dataset::layout::{Asker, FileKind, Found, Listing, Part, Reading, Wanted};
use crate::dataset::{LabelFormat, Problem, ProblemKind, Split};
use crate::{Error, Result};

/// Each image's labels, or what is wrong with them.
pub type Table = Vec<Result<Labels, String>>;

/// Reads each of `files` with `open`. One that fails is a finding, and the others are still used.
pub fn read(
    listing: &Listing,
    format: LabelFormat,
    mut files: Vec<&Path>,
    open: impl Fn(&Path) -> Result<Vec<Part>>,
) -> Result<Reading> {
    // The plainest name goes first, so a subset or a copy of that file adds nothing.
    files.sort_by_key(|file| file.as_os_str().len());
    let (mut parts, mut findings, mut lacks_training) = (Vec::new(), Vec::new(), false);
    for file in files {
        match open(file) {
            Ok(found) => parts.extend(found),
            Err(error) => {
                lacks_training |= listing.split_of(file).unwrap_or_default() == Split::Train;
                findings.push(Problem::from_error(file, ProblemKind::BadLabels, error));
            }
        }
    }
    let mut reading = Reading::gather(listing, format, parts, findings)?;
    // The folder is not one of validation images just because its training file is damaged.
    if lacks_training && !reading.splits.contains_key(&Split::Train) {
        reading.splits.clear();
    }
    Ok(reading)
}

pub fn read_tables(
    listing: &Listing,
    format: LabelFormat,
    kind: FileKind,
    parse: fn(&str) -> Result<Table, String>,
) -> Result<Reading> {
    let open = |file: &Path| {
        let table = parse(&files::read_text(file)?);
        parts(listing, file, table.map_err(|cause| Error::file(file, cause))?)
    };
    read(listing, format, listing.of_kind(kind).map(AsRef::as_ref).collect(), open)
}

/// Finds the images of a table, and sorts them into splits.
fn parts(listing: &Listing, file: &Path, table: Table) -> Result<Vec<Part>> {
    let here = parent_of(file);
    let wanted = |labels: &Labels| Wanted {
        base: here.to_owned(),
        hint: file.with_extension("").join(labels.subset.replace('/', " ")),
        name: labels.name.clone(),
    };
    let wanted: Vec<_> = table.iter().flatten().map(wanted).collect();
    let mut finder = Finder::default();
    let searched = listing.images.find_all(&wanted, Asker::Table);
    let mut locate = |(wanted, found): (&Wanted, Found)| {
        let as_written = finder.find_path(here, &wanted.name).filter(|image| image.is_file());
        as_written.map_or_else(|| found.path(file), Ok)
    };
    let images: Vec<_> = wanted.iter().zip(searched).map(&mut locate).collect::<Result<_>>()?;

    // Where neither the row nor the file names a split, the image's folder may.
    let mut folders: Vec<_> = images.iter().map(|i| listing.relative(parent_of(i))).collect();
    folders.sort_unstable();
    folders.dedup();
    let by_folder: BTreeMap<_, _> =
        folders.iter().copied().zip(Split::of_folders(&folders)).collect();
    let is_split = by_folder.values().flatten().any(|&split| split != Split::Train);
    let of_file = listing.split_of(file);

    let (mut by_split, mut images) = (BTreeMap::<_, Vec<_>>::new(), images.iter());
    let mut faults = Vec::new();
    for labels in table {
        match labels.map(|labels| (labels, images.next())) {
            Ok((labels, Some(image))) => {
                let of_folder = by_folder[listing.relative(parent_of(image))].filter(|_| is_split);
                let split = Split::named_in(&labels.subset).or(of_file).or(of_folder);
                let labelled = Labelled { file: file.to_owned(), image: image.clone(), labels };
                by_split.entry(split).or_default().push(Ok(labelled));
            }
            Ok((_, None)) => {}
            Err(cause) => faults.push(Err(Problem::new(file, ProblemKind::BadLabels, cause))),
        }
    }
    let first = by_split.keys().next().copied().unwrap_or(of_file);
    by_split.entry(first).or_default().append(&mut faults);
    let part = |(split, entries)| {
        Ok(Part { split, place: file.to_owned(), dataset: labelled::dataset(file, entries, None)? })
    };
    by_split.into_iter().map(part).collect()
}
