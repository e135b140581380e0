//! Everything that is wrong with a data set, by file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dataset, Record};
use crate::message::{one_line, shortened, shown};
use crate::{BBox, Error, Result};

/// Rounded labels overshoot the frame by up to this many pixels without anyone's fault.
const ROUNDING: f32 = 0.01;
/// The most skipped files that are named one by one.
const MAX_WARNINGS: usize = 100;

/// A way in which data can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// An image is missing, empty, truncated, damaged or too large.
    BadImage,
    /// A label file cannot be read or understood.
    BadLabels,
    /// Labels or images that no reading of the folder explains.
    Unexplained,
    /// It cannot be told which way up an image was when its boxes were drawn.
    UnclearFrame,
    /// A box has no width or no height.
    EmptyBox,
    /// A box reaches beyond its image.
    OutOfFrame,
    /// An image has the same box twice.
    RepeatedBox,
    /// The labels give another size than the image has.
    WrongSize,
    /// The labels give another file name than the image has.
    WrongName,
    /// A label has no image, no declared class or no box.
    UnusedLabel,
    /// An image has no label file, or lies in no class folder.
    Unlabelled,
    /// Two class names differ only in letter case or white space, and are read as one class.
    SimilarClasses,
}

impl ProblemKind {
    /// Whether it stops a run that does not skip bad files.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::BadImage | Self::BadLabels | Self::Unexplained | Self::UnclearFrame)
    }

    /// What such problems are, and what is done about them.
    pub fn description(self) -> &'static str {
        match self {
            Self::BadImage => "unusable images",
            Self::BadLabels => "unusable label files",
            Self::Unexplained => "labels or images that no reading of the folder explains",
            Self::UnclearFrame => "images that may have been labelled another way up",
            Self::EmptyBox => "boxes without area, left out of training",
            Self::OutOfFrame => "boxes beyond the frame, cut to it for training",
            Self::RepeatedBox => "repeated boxes, kept",
            Self::WrongSize => "images of another size than labelled",
            Self::WrongName => "label files that name another image than the one used",
            Self::UnusedLabel => "labels left out",
            Self::Unlabelled => "images without labels",
            Self::SimilarClasses => {
                "class names that differ only in case or white space, read as one"
            }
        }
    }
}

/// One thing that is wrong with one file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The image or label file.
    #[serde(serialize_with = "as_shown")]
    pub path: PathBuf,
    /// The kind of fault.
    pub kind: ProblemKind,
    /// The particulars.
    pub detail: String,
}

/// JSON cannot hold a name that is not Unicode.
fn as_shown<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Problem {
    pub(super) fn new(path: &Path, kind: ProblemKind, detail: impl Into<String>) -> Self {
        Self { path: path.to_owned(), kind, detail: shortened(&detail.into()) }
    }

    pub(super) fn from_error(path: &Path, kind: ProblemKind, error: Error) -> Self {
        match error {
            Error::File { path, cause } => Self::new(&path, kind, cause),
            other => Self::new(path, kind, other.to_string()),
        }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", shown(&self.path), one_line(&self.detail))
    }
}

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
