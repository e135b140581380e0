//! The COCO files of a folder.

use std::path::Path;

use super::multi_image;
use super::{ParsedFolder, Part};
use crate::Result;
use crate::dataset::files::{name_of, parent_of};
use crate::dataset::scan::{FileKind, FileQuery, Listing, Location, NamedBy};
use crate::dataset::{Coco, Dataset, LabelFormat};

pub fn read(listing: &Listing) -> Result<ParsedFolder> {
    let mut files: Vec<&Path> = listing.of_kind(FileKind::Coco).map(AsRef::as_ref).collect();
    // COCO's download repeats the people's boxes there.
    let is_keypoints = |file: &&Path| name_of(file).starts_with("person_keypoints");
    if !files.iter().all(is_keypoints) {
        files.retain(|file| !is_keypoints(file));
    }
    let open = |file: &Path| {
        let mut dataset = Coco::new(file).open()?;
        if !dataset.records().iter().all(|record| record.path.exists()) {
            find_images(listing, file, &mut dataset)?;
        }
        Ok(vec![Part { split: listing.split_of(file), place: file.to_owned(), dataset }])
    };
    multi_image::read(listing, LabelFormat::Coco, files, open)
}

/// Looks for the images that are in none of the usual folders.
fn find_images(listing: &Listing, file: &Path, dataset: &mut Dataset) -> Result<()> {
    let here = parent_of(file);
    let wanted = dataset.records.iter().map(|record| FileQuery {
        base: here.to_owned(),
        hint: file.with_extension(""),
        name: record.path.strip_prefix(here).unwrap_or(&record.path).to_owned(),
    });
    let found = listing.images.find_all(&wanted.collect::<Vec<_>>(), NamedBy::Table);
    // Where some are in a usual folder, one of the same name elsewhere is another picture.
    let is_placed = dataset.records.iter().any(|record| record.path.exists());
    for (record, found) in dataset.records.iter_mut().zip(found) {
        match found {
            Location::At(path) if is_placed && parent_of(&path) != parent_of(&record.path) => {}
            Location::Ambiguous(..) if is_placed => {}
            Location::Missing(_) => {}
            _ if record.path.exists() => {}
            found => record.path = found.path(file)?,
        }
    }
    Ok(())
}
