//! Choosing among the readings of a folder by what each explains.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::dataset::files::{has_extension, parent_of};
use crate::dataset::formats::{self, ImageLabels, JoinedSplit, ParsedFolder, is_labelled};
use crate::dataset::scan::{CopyFinder, FileKind, Listing};
use crate::dataset::{LabelFormat, Problem, ProblemKind, Split};
use crate::error::message::shown;
use crate::{Error, Result};

/// The reading that explains the most. Other formats' labels must agree with it.
pub fn choose(listing: &Listing, wanted: Option<LabelFormat>) -> Result<ParsedFolder> {
    if let Some(format) = wanted {
        let reading = formats::read(listing, format, true)?;
        return match reading.splits.is_empty() {
            true => Err(failure(&reading).unwrap_or_else(|| nothing_found(listing, wanted))),
            false => Ok(reading),
        };
    }
    let read = |format| formats::read(listing, format, false);
    let of_boxes = LabelFormat::ALL.into_iter().filter(|&format| format != LabelFormat::Classes);
    let readings = of_boxes.map(read).collect::<Result<Vec<_>>>()?;
    // A `data.yaml` without a label file is no evidence against another format.
    let has_yolo_labels = listing.of_kind(FileKind::YoloLabels).next().is_some();
    let (mut readings, hollow): (Vec<_>, Vec<_>) = readings.into_iter().partition(|reading| {
        reading.format != LabelFormat::Yolo
            || has_yolo_labels
            || reading.records().any(|(.., record)| is_labelled(record))
    });
    let usable = (0..readings.len()).rev().filter(|&at| !readings[at].splits.is_empty());
    let usable: Vec<usize> = usable.collect();
    let best = match usable.as_slice() {
        &[only] => Some(only),
        _ => usable.into_iter().max_by_key(|&at| preference(listing, &readings[at])),
    };
    let Some(best) = best else {
        if let Some(error) = readings.iter().find_map(failure).or_else(|| unread(listing)) {
            return Err(error);
        }
        let last_resorts = [read(LabelFormat::Classes)?].into_iter().chain(hollow);
        let (found, failed): (Vec<_>, Vec<_>) = last_resorts.partition(|r| !r.splits.is_empty());
        let error =
            || failed.iter().find_map(failure).unwrap_or_else(|| nothing_found(listing, None));
        return found.into_iter().next().ok_or_else(error);
    };
    let mut chosen = readings.remove(best);
    for other in &readings {
        compare(listing, &mut chosen, other)?;
    }
    Ok(chosen)
}

/// A reading with the folder's own splits goes first, then the one that labels the most images.
fn preference(listing: &Listing, reading: &ParsedFolder) -> (bool, usize, bool, usize) {
    let labelled = reading.records().filter(|(.., r)| is_labelled(r) && r.path.is_file());
    let images: HashSet<_> = labelled.map(|(.., record)| listing.identity(&record.path)).collect();
    let splits = reading.splits.len();
    let is_split = splits > 1 && reading.splits.contains_key(&Split::Train) && !images.is_empty();
    let mut classes = reading.splits.values().flat_map(|split| split.dataset.categories());
    let has_names = classes.any(|class| class.name.parse::<u32>().is_err());
    (is_split, images.len(), has_names, splits)
}

/// Refuses where the readings disagree, and notes the labels that only `other` has.
fn compare(listing: &Listing, chosen: &mut ParsedFolder, other: &ParsedFolder) -> Result<()> {
    let (own_format, other_format) = (chosen.format, other.format);
    let flags = format!("--label-format {own_format} or --label-format {other_format}");
    if other.splits.is_empty() {
        let failures = other.findings.iter().filter(|problem| problem.kind.is_fatal());
        chosen.findings.extend(failures.cloned().map(|mut problem| {
            problem.detail += &format!("; --label-format {own_format} passes it over");
            problem
        }));
        return Ok(());
    }
    let (own_unlabelled, other_unlabelled) = (chosen.unlabelled(), other.unlabelled());
    let mut stated = HashMap::<PathBuf, Vec<_>>::new();
    for own in chosen.records().filter(|(.., r)| !own_unlabelled.contains(r.path.as_path())) {
        stated.entry(listing.identity(&own.2.path)).or_default().push(own);
    }
    let mut strays = Vec::new();
    for (split, dataset, record) in other.records() {
        let Some(own) = stated.get(&listing.identity(&record.path)) else {
            strays.extend(is_labelled(record).then_some(&record.path));
            continue;
        };
        let (own_split, own_dataset, own_record) =
            *own.iter().find(|own| own.0 == split).unwrap_or(&own[0]);
        let is_other_split = own_split != split
            && !may_hold(chosen, own_split, split)
            && !may_hold(other, split, own_split);
        let fault = if is_other_split {
            "put {} into different splits"
        } else if other_unlabelled.contains(record.path.as_path())
            || ImageLabels::of(dataset, record)
                .agrees_with(&ImageLabels::of(own_dataset, own_record))
        {
            continue;
        } else {
            "give {} different boxes"
        };
        let [own, other] = [(&*chosen, own_split), (other, split)].map(|(reading, split)| {
            let place = listing.quoted(&reading.splits[&split].places[0]);
            format!("the {} in {place}", reading.format.title())
        });
        let fault = fault.replace("{}", &listing.quoted(&record.path));
        let cause = format!("{own} and {other} {fault}; choose with {flags}");
        return Err(Error::file(&listing.root, cause));
    }
    // An image that the chosen reading reports as unusable needs no second mention.
    let reported: HashSet<_> = (chosen.problems().filter(|problem| problem.kind.is_fatal()))
        .map(|problem| listing.identity(&problem.path))
        .collect();
    let originals = CopyFinder::new(stated.values().map(|own| &own[0].2.path));
    strays.retain(|image| {
        !reported.contains(&listing.identity(image)) && !originals.has_original_of(image)
    });
    let holds_first = |split: &&JoinedSplit| {
        split.dataset.records().iter().any(|record| strays.first() == Some(&&record.path))
    };
    let Some(source) = other.splits.values().find(holds_first) else { return Ok(()) };
    let detail = format!(
        "has labels in {} for images that the {} lacks ({}); convert them, or choose with {flags}",
        other_format.title(),
        own_format.title(),
        listing.examples(&strays)
    );
    chosen.findings.push(Problem::new(&source.places[0], ProblemKind::Unexplained, detail));
    chosen.strays.extend(strays.iter().copied().cloned());
    // They have objects, so they must not be learnt as background.
    let strays: HashSet<_> = strays.into_iter().map(|image| listing.identity(image)).collect();
    for split in chosen.splits.values_mut() {
        split.dataset.retain(|record| !strays.contains(&listing.identity(&record.path)));
        split.dataset.problems.retain(|problem| !strays.contains(&listing.identity(&problem.path)));
    }
    Ok(())
}

/// Whether a reading's `own` split may hold another's `other` split, for want of one of that name.
fn may_hold(reading: &ParsedFolder, own: Split, other: Split) -> bool {
    // Darknet and Ultralytics often validate on what other tools call the test set.
    !reading.splits.contains_key(&other) && (own == Split::Train || other != Split::Train)
}

/// Why a format whose files are there could read none.
fn failure(reading: &ParsedFolder) -> Option<Error> {
    let problem = reading.findings.iter().find(|problem| problem.kind.is_fatal())?;
    Some(Error::file(&problem.path, &problem.detail))
}

/// The files in formats that are not read, each with its format's name.
pub fn unread_files(listing: &Listing) -> impl Iterator<Item = (&PathBuf, &'static str)> {
    listing.labels.iter().filter_map(|(file, kind)| match kind {
        // Notes and logs have rows of numbers too, but no image of their name.
        FileKind::Unread(format) if has_extension(file, &["txt"]) && !format.contains("Keras") => {
            listing.images.has_same_stem(file).then_some((file, *format))
        }
        FileKind::Unread(format) => Some((file, *format)),
        _ => None,
    })
}

pub fn not_read(format: &str) -> String {
    format!("holds labels as {format}, which is not read; export them as COCO, YOLO or Pascal VOC")
}

fn unread(listing: &Listing) -> Option<Error> {
    let (file, format) = unread_files(listing).next()?;
    let or_classes = ", or take the folders' names as classes with --label-format classes";
    Some(Error::file(file, not_read(format) + if has_folders(listing) { or_classes } else { "" }))
}

/// Whether the images lie in more than one folder.
fn has_folders(listing: &Listing) -> bool {
    listing.images.files().windows(2).any(|pair| parent_of(&pair[0]) != parent_of(&pair[1]))
}

fn nothing_found(listing: &Listing, wanted: Option<LabelFormat>) -> Error {
    let expected = wanted.map_or(
        "COCO JSON, YOLO text, Pascal VOC XML, LabelMe JSON, CVAT XML, a CSV table of boxes, \
        or two or more class folders with images",
        LabelFormat::title,
    );
    let mut cause = format!("no labels found: expected {expected}");
    let is_near = |file: &&PathBuf| has_extension(file, &["json", "xml", "yaml", "csv"]);
    if let Some(near) = listing.labels.iter().map(|(file, _)| file).find(is_near) {
        cause += &format!("; {} is empty or something else", shown(near));
    }
    if wanted.is_none() && has_folders(listing) {
        cause += "; if the folders are the classes, pass --label-format classes";
    }
    Error::file(listing.named_folder.as_ref().unwrap_or(&listing.root), cause)
}
