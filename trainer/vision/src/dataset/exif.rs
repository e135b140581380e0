//! Whether a data set's boxes were drawn on its images as stored, or as EXIF turns them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frame::is_shaped_like;
use super::inspect::Place;
use super::{Problem, ProblemKind, Record};
use crate::message::shown;

const SETTLED_BY: &str = "Pass `--exif apply` if the boxes were drawn on the images as a photo viewer \
    shows them, or `--exif ignore` if on the stored pixels; in a config, set the loader's `exif`";

/// What becomes of the EXIF orientations of a data set's images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Exif {
    /// The sizes in the labels decide, once for the whole data set.
    #[default]
    Auto,
    /// Images are turned upright.
    Apply,
    /// Images stay as they are stored.
    Ignore,
}

impl std::str::FromStr for Exif {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "apply" => Ok(Self::Apply),
            "ignore" => Ok(Self::Ignore),
            _ => Err("expected auto, apply or ignore".to_owned()),
        }
    }
}

/// Decides for the inspected `records` of one data set.
pub(super) fn decide(records: &mut [(Place, &mut Record)], wanted: Exif) -> Vec<(Place, Problem)> {
    if wanted != Exif::Auto {
        records.iter_mut().for_each(|(_, record)| record.exif = wanted);
        return Vec::new();
    }
    let clues: Vec<Clue> = records.iter().map(|(_, record)| Clue::of(record)).collect();
    let [upright, stored] = [Exif::Apply, Exif::Ignore].map(|exif| {
        let witness = clues.iter().position(|clue| *clue == Clue::Tells(exif));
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
    for ((place, record), clue) in records.iter_mut().zip(clues) {
        let (exif, doubt) = match (clue, &decision) {
            (Clue::Tells(exif), _) | (Clue::Silent, &Ok(exif)) => (exif, None),
            (Clue::Silent, Err(_)) if record.annotations.is_empty() => (Exif::Apply, None),
            (Clue::Silent, Err(doubt)) => (Exif::Apply, Some(doubt.as_str())),
            (Clue::Torn, _) => {
                (Exif::Apply, Some("its boxes and its labelled size disagree on it"))
            }
            (Clue::Needless, _) => (Exif::Apply, None),
        };
        record.exif = exif;
        if let Some((doubt, header)) = doubt.zip(record.header) {
            let orientation = header.orientation.to_exif();
            let detail =
                format!("has the EXIF orientation {orientation}, and {doubt}. {SETTLED_BY}");
            problems.push((*place, Problem::new(&record.path, ProblemKind::UnclearFrame, detail)));
        }
    }
    problems
}

/// What one image says about the tool that its data set was labelled with.
#[derive(Clone, Copy, PartialEq)]
enum Clue {
    /// The image has no orientation, or YOLO's labels, which Ultralytics lays on the upright image.
    Needless,
    /// A half turn, a mirror or a square image looks the same size either way.
    Silent,
    Tells(Exif),
    /// The labelled size says one thing, and the boxes the other.
    Torn,
}

impl Clue {
    fn of(record: &Record) -> Self {
        let Some(header) = record.header.filter(|h| h.is_oriented() && !record.in_shares) else {
            return Self::Needless;
        };
        let suits = [header.upright(), header.stored].map(|size| match record.size {
            Some(labelled) => is_shaped_like(labelled, size),
            None => record.fits(size),
        });
        let exif = match suits {
            [true, false] => Exif::Apply,
            [false, true] => Exif::Ignore,
            _ => return Self::Silent,
        };
        match record.size {
            Some(size) if !record.fits(size) && record.fits(size.transposed()) => Self::Torn,
            _ => Self::Tells(exif),
        }
    }
}
