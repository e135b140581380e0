//! What can go wrong.

use std::path::PathBuf;

use railkit_checkpoint::Report;
use railkit_hub::text::{printable, shown};
use railkit_registry::BoxError;

const NAMES_SHOWN: usize = 5;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be built, or its weights not loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The config has mistakes, or a component could not be built.
    #[error(transparent)]
    Config(#[from] railkit_registry::Error),
    /// The config's `task` refused its parts.
    #[error(transparent)]
    Task(BoxError),
    /// The config does not say how pictures are prepared.
    #[error("its config has no `val_dataloader` to take the transforms from")]
    NoTransforms,
    /// The weights are not there, or could not be downloaded.
    #[error(transparent)]
    Hub(Box<railkit_hub::Error>),
    /// The weights file cannot be read, or the rename rules cannot be applied to it.
    #[error(transparent)]
    Checkpoint(#[from] railkit_checkpoint::Error),
    /// A file of a model in the hub's layout is damaged, or asks for what railkit lacks.
    #[error("{}: {}", shown(path), printable(cause))]
    HubLayout { path: PathBuf, cause: String },
    /// A model in the hub's layout is of an architecture that railkit lacks.
    #[error("{} describes a {}, which railkit does not have; it has {}", shown(path), printable(name), known.join(", "))]
    UnknownArchitecture { path: PathBuf, name: String, known: Vec<&'static str> },
    /// The model failed.
    #[error(transparent)]
    Model(#[from] railkit_models::Error),
    /// The file lacks tensors of the model, or has them in other shapes.
    #[error("{} does not fit the model: {report}", shown(path))]
    Mismatch { path: PathBuf, report: Box<Report> },
    /// Tensors of the file hold NaN or infinite values.
    #[error(
        "{} has NaN or infinite values in {}, as after a run that diverged or an overflow in f16; take other weights",
        shown(path),
        some_of(tensors)
    )]
    NotFinite { path: PathBuf, tensors: Vec<String> },
    /// The file holds several models that would do. Each choice is a flag that settles it.
    #[error(
        "{} has weights that fit equally well under `{}`; choose with one of:\n  {}",
        shown(path),
        printable(&subtrees.join("` and `")),
        choices.join("\n  ")
    )]
    AmbiguousSubtree { path: PathBuf, subtrees: Vec<String>, choices: Vec<String> },
    /// The file names more classes than its head has rows.
    #[error("{} names {classes} classes, but `{tensor}` has the shape {shape:?}", shown(path))]
    HeadTooSmall { path: PathBuf, classes: usize, tensor: String, shape: Vec<usize> },
    /// The weights to tune cannot be opened.
    #[error(
        "cannot open the weights to tune (`-t FILE` takes a local file, and `-u tuning=null` trains without them)"
    )]
    Tuning(#[source] Box<Self>),
    /// The backbone's weights cannot be opened.
    #[error(
        "cannot get the backbone's weights `{}` (`-u pretrained=FILE` takes a local file, and `-u pretrained=false` none)",
        printable(name)
    )]
    Pretrained { name: String, source: Box<Self> },
    /// The backbone's usual weights are asked for, and it has none.
    #[error("`pretrained` is true, but no weights are published for this backbone: name a file")]
    NoPublishedWeights,
    /// The first weights would leave tensors random. The message lists the flags that settle it.
    #[error("{message}")]
    MissingKeys { message: String, missing: Vec<String> },
    /// A pattern of `allow_missing` covers nothing.
    #[error(
        "--allow-missing `{}` matches no tensor of the model, whose modules are {}",
        printable(pattern),
        modules.join(", ")
    )]
    UnusedPattern { pattern: String, modules: Vec<String> },
    /// The patterns of `allow_missing` are too large to compile.
    #[error("cannot use the patterns of --allow-missing: {0}")]
    Patterns(String),
}

impl From<railkit_hub::Error> for Error {
    fn from(error: railkit_hub::Error) -> Self {
        Self::Hub(error.into())
    }
}

fn some_of(names: &[String]) -> String {
    let shown = names.iter().take(NAMES_SHOWN).map(|name| format!("`{}`", printable(name)));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
