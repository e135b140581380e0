//! Formats whose files each label many images: COCO, CVAT and CSV.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::labelled::{self, Labelled, Labels};
use super::sidecars;
use super::{ParsedFolder, Part};
use crate::dataset::files::{self, Finder, parent_of};
use crate::dataset::scan::split_lists::{self, SplitList};
use crate::dataset::scan::{FileKind, FileQuery, Listing, Location, NamedBy};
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
) -> Result<ParsedFolder> {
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
    if listing.named_folder.is_some() {
        parts = divided(listing, parts)?;
    }
    let mut reading = ParsedFolder::gather(listing, format, parts, findings)?;
    // The folder is not one of validation images just because its training file is damaged.
    if lacks_training && !reading.splits.contains_key(&Split::Train) {
        reading.splits.clear();
    }
    Ok(reading)
}

/// Where a label file names no split, split lists or its images' folders may.
fn divided(listing: &Listing, parts: Vec<Part>) -> Result<Vec<Part>> {
    let (mut named, unnamed): (Vec<_>, Vec<_>) = parts.into_iter().partition(|p| p.split.is_some());
    if unnamed.is_empty() {
        return Ok(named);
    }
    let mut lists = SplitList::find(listing, &listing.images);
    lists.retain(|list| named.iter().all(|part| part.split != Some(list.split)));
    lists.sort_by_key(|list| list.split);
    let mut listed = HashMap::new();
    for SplitList { path, split, base } in lists {
        let images = split_lists::images(&path, &base, &listing.images)?;
        listed.extend(images.iter().map(|image| (listing.identity(image), split)));
    }
    let images = || unnamed.iter().flat_map(|part| part.dataset.records()).map(|r| &r.path);
    let folders: Vec<_> = images().map(|image| [image; 2].map(|i| parent_of(i).into())).collect();
    let by_folder = sidecars::splits_of(listing, &folders, &named);
    let of_image =
        |(image, split): (&PathBuf, _)| listed.get(&listing.identity(image)).copied().or(split);
    let mut splits = images().zip(by_folder).map(of_image).collect::<Vec<_>>().into_iter();
    for Part { place, mut dataset, .. } in unnamed {
        let own: Vec<_> = splits.by_ref().take(dataset.len()).collect();
        let distinct: BTreeSet<_> =
            own.iter().copied().chain(own.is_empty().then_some(None)).collect();
        for split in distinct {
            let (mut piece, mut own) = (dataset.clone(), own.iter());
            piece.retain(|_| own.next() == Some(&split));
            dataset.problems.clear();
            named.push(Part { split, place: place.clone(), dataset: piece });
        }
    }
    Ok(named)
}

pub fn read_tables(
    listing: &Listing,
    format: LabelFormat,
    kind: FileKind,
    parse: fn(&str) -> Result<Table, String>,
) -> Result<ParsedFolder> {
    let open = |file: &Path| {
        let table = parse(&files::read_text(file)?);
        parts(listing, file, table.map_err(|cause| Error::file(file, cause))?)
    };
    read(listing, format, listing.of_kind(kind).map(AsRef::as_ref).collect(), open)
}

/// Finds the images of a table, and sorts them into splits.
fn parts(listing: &Listing, file: &Path, table: Table) -> Result<Vec<Part>> {
    let here = parent_of(file);
    let wanted = |labels: &Labels| FileQuery {
        base: here.to_owned(),
        hint: file.with_extension("").join(labels.subset.replace('/', " ")),
        name: labels.name.clone(),
    };
    let wanted: Vec<_> = table.iter().flatten().map(wanted).collect();
    let mut finder = Finder::default();
    let searched = listing.images.find_all(&wanted, NamedBy::Table);
    let mut locate = |(wanted, found): (&FileQuery, Location)| {
        let as_written = finder.find_path(here, &wanted.name).filter(|image| image.is_file());
        as_written.map_or_else(|| found.path(file), Ok)
    };
    let images: Vec<_> = wanted.iter().zip(searched).map(&mut locate).collect::<Result<_>>()?;

    let of_file = listing.split_of(file);

    let (mut by_split, mut images) = (BTreeMap::<_, Vec<_>>::new(), images.iter());
    let mut faults = Vec::new();
    for labels in table {
        match labels.map(|labels| (labels, images.next())) {
            Ok((labels, Some(image))) => {
                let split = Split::named_in(&labels.subset).or(of_file);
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
