//! What one format makes of a data folder: its label files, gathered into splits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::ImageLabels;
use crate::dataset::files::name_of;
use crate::dataset::scan::{CopyFinder, Listing};
use crate::dataset::split::is_trainval;
use crate::dataset::{Dataset, LabelFormat, Problem, ProblemKind, Record, Split};
use crate::{Error, Result};

/// The images of one label file, split list or folder.
pub struct Part {
    /// `None` if nothing names one. Such a part trains, if no other does.
    pub split: Option<Split>,
    pub place: PathBuf,
    pub dataset: Dataset,
}

/// A split's images, and the files or folders that give them.
#[derive(Clone, Debug)]
pub struct JoinedSplit {
    pub places: Vec<PathBuf>,
    pub dataset: Dataset,
}

/// A data folder as one format reads it.
#[derive(Clone, Debug)]
pub struct ParsedFolder {
    pub format: LabelFormat,
    pub splits: BTreeMap<Split, JoinedSplit>,
    /// The problems that belong to no one split.
    pub findings: Vec<Problem>,
    /// The images that are left out, and that a finding accounts for.
    pub strays: Vec<PathBuf>,
}

pub fn is_labelled(record: &Record) -> bool {
    !record.annotations.is_empty() || record.class.is_some()
}

fn has_fatal_problem(dataset: &Dataset) -> bool {
    dataset.problems.iter().any(|problem| problem.kind.is_fatal())
}

impl ParsedFolder {
    /// Joins the parts of each split. Parts that disagree about an image are an error.
    pub fn gather(
        listing: &Listing,
        format: LabelFormat,
        mut parts: Vec<Part>,
        mut findings: Vec<Problem>,
    ) -> Result<Self> {
        let any_labels = parts.iter().any(|part| part.dataset.records().iter().any(is_labelled));
        parts.retain_mut(|Part { split, dataset, .. }| {
            // Competitions give out their test images without labels.
            let is_withheld = *split == Some(Split::Test)
                && any_labels
                && !dataset.records().iter().any(is_labelled);
            let stays = has_fatal_problem(dataset) || !(dataset.is_empty() || is_withheld);
            if !stays {
                findings.append(&mut dataset.problems);
            }
            stays
        });
        if !parts.iter().any(|part| part.split == Some(Split::Train)) {
            train_on_unnamed(&mut parts);
        }
        parts.sort_by_key(|part| part.split.is_none());
        drop_repeated(listing, &mut parts)?;

        let (named, unnamed): (Vec<_>, Vec<_>) = parts.into_iter().partition(|p| p.split.is_some());
        let records = unnamed.iter().flat_map(|part| part.dataset.records());
        let strays = records.filter(|r| is_labelled(r)).map(|record| record.path.clone()).collect();
        if !unnamed.is_empty() {
            let records = named.iter().flat_map(|part| part.dataset.records());
            let originals = CopyFinder::new(records.map(|record| &record.path));
            findings.extend(
                unnamed
                    .into_iter()
                    .flat_map(|part| problems_outside_splits(listing, part, &originals)),
            );
        }
        let mut by_split = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for Part { split, place, dataset } in named {
            let (places, datasets) = by_split.entry(split.unwrap_or_default()).or_default();
            if places.is_empty() || !dataset.is_empty() || has_fatal_problem(&dataset) {
                places.push(place);
                datasets.push(dataset);
            }
        }
        let gathered = |(split, (places, datasets))| {
            joined(datasets).map(|dataset| (split, JoinedSplit { places, dataset }))
        };
        let mut splits: BTreeMap<_, _> = by_split.into_iter().filter_map(gathered).collect();
        if !matches!(format, LabelFormat::Coco | LabelFormat::Yolo) {
            share_classes(&mut splits);
        }
        Ok(Self { format, splits, findings, strays })
    }

    /// Every image, with its split and data set.
    pub fn records(&self) -> impl Iterator<Item = (Split, &Dataset, &Record)> {
        self.splits.iter().flat_map(|(&split, JoinedSplit { dataset, .. })| {
            dataset.records().iter().map(move |record| (split, dataset, record))
        })
    }

    /// The findings, and the problems of each split.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.findings.iter().chain(self.splits.values().flat_map(|split| &split.dataset.problems))
    }

    /// The images that count as background only because they have no label file.
    pub fn unlabelled(&self) -> HashSet<&Path> {
        let unlabelled = self.problems().filter(|problem| problem.kind == ProblemKind::Unlabelled);
        unlabelled.map(|problem| problem.path.as_path()).collect()
    }
}

fn train_on_unnamed(parts: &mut [Part]) {
    // `trainval` holds the validation images, so they must be held out anew.
    let holds_val = parts.iter().any(|p| p.split.is_none() && is_trainval(&name_of(&p.place)));
    for part in parts {
        part.split = match part.split {
            None => Some(Split::Train),
            Some(Split::Val) if holds_val => None,
            named => named,
        };
    }
}

/// Keeps an image once in each split, and not at all in a part without a split if another has it.
fn drop_repeated(listing: &Listing, parts: &mut [Part]) -> Result<()> {
    if parts.len() < 2 {
        return Ok(());
    }
    let mut seen = HashMap::<PathBuf, Vec<(&Part, &Record)>>::new();
    let mut keep = Vec::new();
    for part in parts.iter() {
        for record in part.dataset.records() {
            let earlier = seen.entry(listing.identity(&record.path)).or_default();
            let mut is_new = true;
            for &(other, its) in earlier.iter().filter(|(other, _)| !std::ptr::eq(*other, part)) {
                let repeats = part.split.is_none() || part.split == other.split;
                // The images of one split must not stand in for another's missing ones of the same names.
                let is_borrowed = || listing.split_of(&record.path.with_file_name("_")).is_some();
                let agree = || {
                    ImageLabels::of(&part.dataset, record)
                        .agrees_with(&ImageLabels::of(&other.dataset, its))
                };
                if (repeats || is_borrowed()) && !agree() {
                    return Err(disagreement(listing, &other.place, &part.place, &record.path));
                }
                is_new &= !repeats;
            }
            if is_new && earlier.last().is_none_or(|(last, _)| !std::ptr::eq(*last, part)) {
                earlier.push((part, record));
            }
            keep.push(is_new);
        }
    }
    let mut keep = keep.into_iter();
    parts.iter_mut().for_each(|part| part.dataset.retain(|_| keep.next() == Some(true)));
    Ok(())
}

/// The error for two files of one format that label `image` differently.
pub fn disagreement(listing: &Listing, one: &Path, other: &Path, image: &Path) -> Error {
    let [one, other, image] = [one, other, image].map(|path| listing.quoted(path));
    let cause = format!(
        "{one} and {other} give {image} different boxes; move the wrong labels away, \
        or name the one right label file with --data"
    );
    Error::file(&listing.root, cause)
}

/// The problems of a part that belongs to no split.
fn problems_outside_splits(listing: &Listing, part: Part, originals: &CopyFinder) -> Vec<Problem> {
    let Part { place, mut dataset, .. } = part;
    let mut problems = std::mem::take(&mut dataset.problems);
    problems.retain(|problem| problem.kind.is_fatal());
    let labelled = dataset.records().iter().filter(|r| is_labelled(r)).map(|record| &record.path);
    let images: Vec<_> = labelled.filter(|image| !originals.has_original_of(image)).collect();
    if !images.is_empty() {
        let detail = format!(
            "labels images that are in no split ({}); add them to one, \
            or leave them out with --on-bad-file skip",
            listing.examples(&images)
        );
        problems.push(Problem::new(&place, ProblemKind::Unexplained, detail));
    }
    problems
}

/// Joins by halves, because each `append` passes over all that it has.
fn joined(mut datasets: Vec<Dataset>) -> Option<Dataset> {
    if datasets.len() < 2 {
        return datasets.pop();
    }
    let later = joined(datasets.split_off(datasets.len() / 2))?;
    let mut all = joined(datasets)?;
    all.append(later);
    Some(all)
}

/// Each split takes over the classes of those before it, so a class has one id in all.
fn share_classes(splits: &mut BTreeMap<Split, JoinedSplit>) {
    let mut shared = Vec::new();
    for JoinedSplit { dataset, .. } in splits.values_mut() {
        if !shared.is_empty() {
            dataset.align_classes(&shared);
        }
        shared = dataset.categories().to_vec();
    }
}
