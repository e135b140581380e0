//! YAML 1.1 text to trees and back.

mod comments;
mod parse;
mod scalar;
mod top_level;
mod write;

pub(crate) use comments::separate_comments;
pub(crate) use parse::Parser;
pub(crate) use scalar::{plain_scalar, python_float, quoted_scalar};
pub(crate) use top_level::TopLevel;
pub(crate) use write::{block, inline};

/// The Python library whose reading of YAML a dialect relies on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reader {
    /// `1e-4` is text, dates are dates, and the last of two equal keys wins.
    PyYaml,
    /// `1e-4` is a number, dates are text, equal keys are an error, and `${}` and `???` count.
    OmegaConf,
}
