use std::fmt::Display;
use std::ops::RangeInclusive;

use railkit_collective::BoxError;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be built or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("`{name}` must be {expected}, but is {actual}")]
    Setting {
        /// The setting's key.
        name: &'static str,
        /// What it may be.
        expected: String,
        /// What it is.
        actual: String,
    },
    /// The model, criterion, postprocessor and data do not belong together.
    #[error("{0}")]
    Mismatch(String),
    /// The network failed.
    #[error(transparent)]
    Network(#[from] railkit_nn::Error),
    /// An operation failed.
    #[error(transparent)]
    Kernel(#[from] railkit_kernels::Error),
    /// A tensor could not be converted.
    #[error(transparent)]
    Tensor(#[from] railkit_checkpoint::Error),
    /// The ranks could not exchange a value, or a part of the caller's own failed.
    #[error(transparent)]
    Other(#[from] BoxError),
}

pub(crate) fn within<T: PartialOrd + Display>(
    name: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let expected = format!("between {} and {}", range.start(), range.end());
    Err(Error::Setting { name, expected, actual: value.to_string() })
}

pub(crate) fn among(name: &'static str, value: usize, choices: &[usize]) -> Result<()> {
    if choices.contains(&value) {
        return Ok(());
    }
    Err(Error::Setting { name, expected: format!("one of {choices:?}"), actual: value.to_string() })
}

/// `what` is how the message calls `factor`.
pub(crate) fn multiple_of(
    name: &'static str,
    value: usize,
    factor: usize,
    what: &str,
) -> Result<()> {
    if value.is_multiple_of(factor) {
        return Ok(());
    }
    Err(Error::Setting {
        name,
        expected: format!("a multiple of {what}"),
        actual: value.to_string(),
    })
}

/// Refuses another value than the only one that railkit has.
pub(crate) fn only<T: PartialEq + Display>(name: &'static str, value: T, only: T) -> Result<()> {
    if value == only {
        return Ok(());
    }
    Err(Error::Setting { name, expected: format!("{only} in railkit"), actual: value.to_string() })
}
