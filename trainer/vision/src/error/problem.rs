//! One thing that is wrong with one file of a data set.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Error;
use super::message::{one_line, shortened, shown};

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
    pub(crate) fn new(path: &Path, kind: ProblemKind, detail: impl Into<String>) -> Self {
        Self { path: path.to_owned(), kind, detail: shortened(&detail.into()) }
    }

    pub(crate) fn from_error(path: &Path, kind: ProblemKind, error: Error) -> Self {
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
