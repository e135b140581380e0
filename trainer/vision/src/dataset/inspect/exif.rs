//! Whether a data set's boxes were drawn on its images as stored, or as EXIF turns them.

use super::RecordIndex;
use super::frame::is_shaped_like;
use crate::dataset::{Exif, Problem, ProblemKind, Record};
use crate::error::message::shown;

const EXIF_HINT: &str = "Pass `--exif apply` if the boxes were drawn on the images as a photo viewer \
    shows them, or `--exif ignore` if on the stored pixels; in a config, set the loader's `exif`";

/// Decides for the inspected `records` of one data set.
pub(super) fn decide(
    records: &mut [(RecordIndex, &mut Record)],
    wanted: Exif,
) -> Vec<(RecordIndex, Problem)> {
    if wanted != Exif::Auto {
        records.iter_mut().for_each(|(_, record)| record.exif = wanted);
        return Vec::new();
    }
    let all_evidence: Vec<Evidence> =
        records.iter().map(|(_, record)| Evidence::of(record)).collect();
    let [upright, stored] = [Exif::Apply, Exif::Ignore].map(|exif| {
        let witness = all_evidence.iter().position(|evidence| *evidence == Evidence::Shows(exif));
        witness.map(|index| shown(&records[index].1.path))
    });
    let decision = match (upright, stored) {
        (Some(_), None) => Ok(Exif::Apply),
        (None, Some(_)) => Ok(Exif::Ignore),
        (None, None) => Err("no image shows whether the boxes heed it".to_owned()),
        (Some(upright), Some(stored)) => {
            Err(format!("the labels heed it for {upright}, but not for {stored}"))
        }
    };

    let mut problems = Vec::new();
    for ((place, record), evidence) in records.iter_mut().zip(all_evidence) {
        let (exif, doubt) = match (evidence, &decision) {
            (Evidence::Shows(exif), _) | (Evidence::Inconclusive, &Ok(exif)) => (exif, None),
            (Evidence::Inconclusive, Err(_)) if record.annotations.is_empty() => {
                (Exif::Apply, None)
            }
            (Evidence::Inconclusive, Err(doubt)) => (Exif::Apply, Some(doubt.as_str())),
            (Evidence::Conflicting, _) => {
                (Exif::Apply, Some("its boxes and its labelled size disagree on it"))
            }
            (Evidence::NotNeeded, _) => (Exif::Apply, None),
        };
        record.exif = exif;
        if let Some((doubt, header)) = doubt.zip(record.header) {
            let orientation = header.orientation.to_exif();
            let detail =
                format!("has the EXIF orientation {orientation}, and {doubt}. {EXIF_HINT}");
            problems.push((*place, Problem::new(&record.path, ProblemKind::UnclearFrame, detail)));
        }
    }
    problems
}

/// What one image says about the tool that its data set was labelled with.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// The image has no orientation, or YOLO's labels, which Ultralytics lays on the upright image.
    NotNeeded,
    /// A half turn, a mirror or a square image looks the same size either way.
    Inconclusive,
    Shows(Exif),
    /// The labelled size says one thing, and the boxes the other.
    Conflicting,
}

impl Evidence {
    fn of(record: &Record) -> Self {
        let Some(header) = record.header.filter(|h| h.is_oriented() && !record.in_shares) else {
            return Self::NotNeeded;
        };
        let suits = [header.upright(), header.stored].map(|size| match record.size {
            Some(labelled) => is_shaped_like(labelled, size),
            None => record.fits(size),
        });
        let exif = match suits {
            [true, false] => Exif::Apply,
            [false, true] => Exif::Ignore,
            _ => return Self::Inconclusive,
        };
        match record.size {
            Some(size) if !record.fits(size) && record.fits(size.transposed()) => Self::Conflicting,
            _ => Self::Shows(exif),
        }
    }
}
