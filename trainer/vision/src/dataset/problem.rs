//! Everything that is wrong with a data set, by file.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dataset, Problem, ProblemKind, Record};
use crate::{BBox, Error, Result};

/// Rounded labels overshoot the frame by up to this many pixels without anyone's fault.
const ROUNDING: f32 = 0.01;
/// The most skipped files that are named one by one.
const MAX_WARNINGS: usize = 100;

/// What an unusable image or label file does to a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnBadFile {
    /// It is an error.
    #[default]
    Stop,
    /// It is named in a warning and left out.
    Skip,
}

impl std::str::FromStr for OnBadFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "stop" => Ok(Self::Stop),
            "skip" => Ok(Self::Skip),
            _ => Err("expected stop or skip".to_owned()),
        }
    }
}

impl Dataset {
    /// Everything found wrong so far, sorted by file. Only inspecting finds faults of the images.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.problems.clone();
        problems.extend(self.records.iter().flat_map(|record| self.box_problems(record)));
        problems.extend(self.records.iter().filter_map(resized));
        problems.extend(self.class_problems());
        problems.sort();
        problems
    }

    /// Refuses unusable files unless they are to be skipped, and warns of all else, kind by kind.
    pub fn report_problems(&self, on_bad_file: OnBadFile) -> Result<()> {
        let (fatal, others): (Vec<_>, Vec<_>) =
            self.problems().into_iter().partition(|problem| problem.kind.is_fatal());
        if on_bad_file == OnBadFile::Stop && !fatal.is_empty() {
            return Err(Error::BadFiles(fatal));
        }
        fatal.iter().take(MAX_WARNINGS).for_each(|problem| tracing::warn!("skipped {problem}"));
        if let Some(more @ 1..) = fatal.len().checked_sub(MAX_WARNINGS) {
            tracing::warn!("skipped {more} more files, which `railkit data check` lists");
        }
        let mut by_kind = BTreeMap::new();
        for problem in &others {
            by_kind.entry(problem.kind).or_insert((0, problem)).0 += 1;
        }
        for (kind, (count, first)) in by_kind {
            tracing::warn!("{}: {count} (first {first})", kind.description());
        }
        Ok(())
    }

    fn box_problems(&self, record: &Record) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut seen = HashSet::new();
        for annotation in &record.annotations {
            let bbox = BBox::from_xywh(annotation.bbox);
            let inside = record.size.map_or(bbox, |size| bbox.clamp_to(size.into()));
            let lost = (bbox.width() - inside.width()).max(bbox.height() - inside.height());
            let (kind, fault) = if bbox.area() <= 0.0 {
                (ProblemKind::EmptyBox, "has no area")
            } else if inside.area() <= 0.0 {
                (ProblemKind::OutOfFrame, "lies outside the image")
            } else if lost > ROUNDING {
                (ProblemKind::OutOfFrame, "reaches beyond the image")
            } else if !seen.insert((annotation.class, annotation.bbox.map(f64::to_bits))) {
                (ProblemKind::RepeatedBox, "is there twice")
            } else {
                continue;
            };
            let (name, BBox { x0, y0, x1, y1 }) = (&self.categories[annotation.class].name, bbox);
            let detail = format!("the {name:?} box from ({x0}, {y0}) to ({x1}, {y1}) {fault}");
            problems.push(Problem::new(&record.path, kind, detail));
        }
        problems
    }
}

fn resized(record: &Record) -> Option<Problem> {
    let (labelled, size) = record.size.zip(record.image_size())?;
    (labelled != size && !record.in_shares).then(|| {
        let detail = format!("is {size}, but labelled as {labelled}; its boxes are scaled to it");
        Problem::new(&record.path, ProblemKind::WrongSize, detail)
    })
}
