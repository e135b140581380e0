//! The images and label files that the chosen reading does not use.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::choice::{not_read, unread_files};
use crate::dataset::files::{self, name_key, parent_of};
use crate::dataset::formats::ParsedFolder;
use crate::dataset::scan::{CopyFinder, Listing, MAX_README_IMAGES, expects_no_labels, is_derived};
use crate::dataset::{LabelFormat, Problem, ProblemKind};

/// Reports what `reading` leaves out. `is_forced` says that the user named its format.
pub fn unused_file_problems(
    listing: &Listing,
    reading: &ParsedFolder,
    is_forced: bool,
) -> Vec<Problem> {
    let mut problems = listing.unlisted.clone();
    problems.extend(images(listing, reading, is_forced));
    if !is_forced {
        // Labels in another format may be the source of those that were read, if no image lacks any.
        let is_short = reading.problems().chain(&problems).any(|problem| {
            problem.kind == ProblemKind::Unlabelled
                && !expects_no_labels(listing, parent_of(&problem.path))
        });
        let kind = if is_short { ProblemKind::Unexplained } else { ProblemKind::UnusedLabel };
        let way_out = format!(", or pass it over with --label-format {}", reading.format);
        let problem =
            |(file, format): (&PathBuf, _)| Problem::new(file, kind, not_read(format) + &way_out);
        problems.extend(unread_files(listing).map(problem));
    }
    problems
}

fn images(listing: &Listing, reading: &ParsedFolder, is_forced: bool) -> Vec<Problem> {
    let paths = || reading.records().map(|(.., record)| &record.path);
    let mut used: HashSet<_> = paths().map(|image| listing.identity(image)).collect();
    let used_folders: HashSet<_> = used.iter().map(|image| parent_of(image).to_owned()).collect();
    used.extend(reading.strays.iter().map(|image| listing.identity(image)));
    let stem = |file: &Path| name_key(file.file_stem().unwrap_or_default());
    let mut with_bad_labels = HashSet::new();
    for problem in reading.problems() {
        if problem.kind == ProblemKind::BadLabels {
            with_bad_labels.insert(stem(&problem.path));
        }
        used.insert(listing.identity(&problem.path));
    }
    let mut by_folder = BTreeMap::<&Path, Vec<&PathBuf>>::new();
    for image in listing.images.files() {
        if !with_bad_labels.contains(&stem(image)) && used.insert(listing.identity(image)) {
            by_folder.entry(parent_of(image)).or_default().push(image);
        }
    }
    if by_folder.is_empty() {
        return Vec::new();
    }

    let originals = CopyFinder::new(paths());
    let mut problems = Vec::new();
    for (folder, mut images) in by_folder {
        let is_used = used_folders.contains(parent_of(&listing.identity(images[0])));
        if !is_used && is_derived(listing.relative(folder)) {
            continue;
        }
        images.retain(|image| !originals.has_original_of(image));
        let left_out = |image: &Path| {
            Problem::new(image, ProblemKind::Unlabelled, "has no labels, so it is left out")
        };
        let illustrates = (images.len() <= MAX_README_IMAGES && folder == listing.root)
            || !folder.starts_with(&listing.root);
        if is_used {
            // Labelling tools write nothing for an image without boxes, and cannot open these.
            problems.extend(images.iter().map(|i| files::undecodable(i).unwrap_or(left_out(i))));
        } else if illustrates
            || expects_no_labels(listing, folder)
            || (is_forced && reading.format != LabelFormat::Classes)
        {
            problems.extend(images.iter().map(|image| left_out(image)));
        } else if !images.is_empty() {
            let (fault, or_classes) = match reading.format {
                LabelFormat::Classes => ("lie in no class folder of a split", ""),
                _ => {
                    ("have no labels", "; if folders are the classes, pass --label-format classes")
                }
            };
            let detail = format!(
                "holds images that {fault} ({}); move them away, \
                or leave them out with --on-bad-file skip{or_classes}",
                listing.examples(&images)
            );
            problems.push(Problem::new(folder, ProblemKind::Unexplained, detail));
        }
    }
    problems
}
