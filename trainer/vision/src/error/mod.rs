//! What can go wrong.

pub(crate) mod message;
mod problem;

use std::path::{Path, PathBuf};

use self::message::{one_line, shown};
pub use self::problem::{Problem, ProblemKind};

/// The longest side that a setting may ask for.
const MAX_SIDE: u32 = 16_384;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why data could not be read, transformed or scored. Each message is complete, cause included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bytes that were given as an image are none, for this cause.
    #[error("cannot decode the image: {0}")]
    Undecodable(String),
    /// A file or folder cannot be used.
    #[error("{}: {}", shown(path), one_line(cause))]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Images or label files of a data set are unusable.
    #[error("{}", list(.0))]
    BadFiles(Vec<Problem>),
    /// A setting has a value that cannot work.
    #[error("`{key}` {requirement}")]
    Setting {
        /// The setting's name.
        key: &'static str,
        /// What it must be, and what it is.
        requirement: String,
    },
    /// A transform failed.
    #[error("{name}: {cause}")]
    Transform {
        /// The transform's name.
        name: String,
        /// Its own error.
        cause: railkit_sampler::BoxError,
    },
    /// The reader refused its settings.
    #[error(transparent)]
    Reader(#[from] railkit_sampler::Error),
    /// The data do not suit what was asked of them.
    #[error("{}", one_line(.0))]
    Unsuitable(String),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// Refuses a setting unless it `holds`.
pub(crate) fn require(
    holds: bool,
    key: &'static str,
    wanted: &str,
    value: impl std::fmt::Debug,
) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::Setting { key, requirement: format!("must be {wanted}, but is {value:?}") })
}

pub(crate) fn require_side(key: &'static str, side: u32) -> Result<()> {
    require((1..=MAX_SIDE).contains(&side), key, "1 to 16384 pixels", side)
}

fn list(problems: &[Problem]) -> String {
    const SHOWN: usize = 20;
    let mut text = format!("{} file(s) cannot be used:", problems.len());
    for problem in problems.iter().take(SHOWN) {
        text += &format!("\n  {problem}");
    }
    if problems.len() > SHOWN {
        text +=
            &format!("\n  and {} more, which `railkit data check` lists", problems.len() - SHOWN);
    }
    text + "\n  mend them, or leave them out with `--on-bad-file skip` (the loader's `on_bad_file`)"
}
