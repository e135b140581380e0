//! What can go wrong.

use std::path::PathBuf;

use railkit_hub::text::shown;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// Nothing has this name.
    #[error("the run or weights {} do not exist", shown(path))]
    NotFound { path: PathBuf },
    /// The path is a pipe or a device.
    #[error("the weights {} are no regular file", shown(path))]
    NotAFile { path: PathBuf },
    /// The folder has no model of the kind or the fold that was asked for.
    #[error(transparent)]
    Run(#[from] railkit_checkpoint::Error),
    /// The weights could not be downloaded or read.
    #[error(transparent)]
    Weights(#[from] railkit_components::Error),
    /// The weights come without a config or without classes.
    #[error(
        "{0} does not say which model it is for: only the weights that `railkit train` writes do. \
         Fine-tune from it with `railkit train -c RECIPE -t {0}`, or look into it with `railkit ckpt inspect`",
        shown(path)
    )]
    NoConfig { path: PathBuf },
    /// The config names what the registry lacks, or the tensors do not fit its model.
    #[error("cannot rebuild the model of {}", shown(path))]
    Rebuild { path: PathBuf, source: Box<railkit_components::Error> },
    /// The list of models is empty.
    #[error("a predictor needs at least one weights file")]
    NoModels,
    /// Two models of an ensemble have different classes.
    #[error(
        "{} and {} have different classes, so they make no ensemble: only one has {class:?}",
        shown(first),
        shown(other)
    )]
    DifferentClasses { first: PathBuf, other: PathBuf, class: String },
    /// An ensemble has both detectors and classifiers.
    #[error("detectors and classifiers make no ensemble")]
    MixedEnsemble,
    /// Boxes were asked of a classifier.
    #[error("the model is a classifier, and finds no boxes")]
    NotADetector,
    /// A class was asked of a detector.
    #[error("the model is a detector, and gives no class to a whole image")]
    NotAClassifier,
    /// None of a classifier's scores is a number.
    #[error("the model's scores are not finite")]
    NotFinite,
    /// A postprocessor of the caller's own gave something that cannot be used.
    #[error("the model does not predict boxes or classes for each image")]
    UnknownOutput,
    /// An image could not be read, or a transform refused it.
    #[error(transparent)]
    Image(#[from] railkit_vision::Error),
    /// The network or its postprocessor failed.
    #[error(transparent)]
    Model(#[from] railkit_models::Error),
    /// The device could not be opened.
    #[error(transparent)]
    Device(#[from] railkit_kernels::Error),
    /// A component could not be registered.
    #[error(transparent)]
    Registry(#[from] railkit_registry::Error),
}
