use std::io;
use std::path::{Path, PathBuf};

use crate::difference::indented;

/// The error of a task, data source, evaluator, hook or collective.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Error {
    #[error("the settings are not valid:{}", indented(.0))]
    Settings(Vec<String>),
    #[error("the training data gives no batch: it is empty, or smaller than the batch size")]
    NoBatches,
    #[error("the training data ended before batch {0}, but must go on across epochs")]
    DataEnded(u64),
    #[error("the model has no parameter to train")]
    NothingToTrain,
    #[error("the model breaks its contract: {0}")]
    Contract(String),
    #[error("the saved tensors do not fit the model:{}", indented(.0))]
    Tensors(Vec<String>),
    #[error("the split `{split}` has no metric `{metric}`; it has: {}", first_few(known))]
    UnknownMetric { metric: String, split: String, known: Vec<String> },
    #[error("`{0}` is a column of every row in metrics.jsonl; give the figure another name")]
    ReservedName(String),
    #[error("there is no split to evaluate")]
    NothingToEvaluate,
    #[error(
        "the gradients were not finite in {steps} steps in a row, up to step {step}. Lower the \
         learning rate (it was {lr:.3e}), lengthen the warm-up, set `clip_max_norm`, turn mixed \
         precision off, or look for bad labels"
    )]
    NonFinite { steps: u64, step: u64, lr: f64 },

    #[error("another run is using {}; wait for it, or choose another output folder", .0.display())]
    Locked(PathBuf),
    #[error(
        "{} holds an earlier run; resume it, or choose another output folder", .0.display()
    )]
    Occupied(PathBuf),
    #[error(
        "{} holds a run's weights but no checkpoint, so it cannot be resumed; choose another \
         output folder, and fine-tune from those weights", .0.display()
    )]
    NoCheckpoint(PathBuf),
    #[error(
        "{} was removed or replaced while this run was using it; nothing more is written there, \
         since another run may have it now", .0.display()
    )]
    Replaced(PathBuf),
    #[error(
        "model_best.safetensors cannot be read, and the checkpoint of its step is gone; put the \
         file back, or remove it to have the best model chosen anew"
    )]
    DamagedBest(#[source] railkit_checkpoint::Error),
    #[error(
        "resuming from {} would overwrite the run in {}; choose another output folder",
        checkpoint.display(), folder.display()
    )]
    WouldOverwrite { checkpoint: PathBuf, folder: PathBuf },
    #[error(
        "{} is not a railkit checkpoint or run folder ({reason}); to start from the weights in a \
         file, fine-tune from it (`railkit train -t`)", path.display()
    )]
    NotResumable { path: PathBuf, reason: String },
    #[error(
        "the checkpoint's step no longer falls on the same sample, so resuming would skip or repeat \
         data; keep the total batch size and `accum_grad_iters`, or fine-tune from its weights:{}",
        indented(.0)
    )]
    PositionMoved(Vec<String>),
    #[error(
        "the data has shrunk, so that the {taken} steps already taken now fill all the epochs; ask \
         for {epochs} epochs or more, or fine-tune from the weights"
    )]
    NoStepsLeft { taken: u64, epochs: u64 },

    #[error("rank {rank} does not run the same job as rank 0:{}", indented(differences))]
    Disagreement { rank: usize, differences: Vec<String> },
    #[error("rank {rank} failed: {cause}")]
    OtherRank { rank: usize, cause: String },
    #[error("communication between the ranks failed")]
    Collective(#[source] BoxError),

    #[error("cannot borrow the model's tensors")]
    Model(#[source] BoxError),
    #[error("cannot read training batch {batch}")]
    Data { batch: u64, source: BoxError },
    #[error("training failed on batch {batch}")]
    Task { batch: u64, source: BoxError },
    #[error("cannot evaluate the split `{split}`")]
    Evaluator { split: String, source: BoxError },
    #[error(transparent)]
    Hook(BoxError),
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot install the signal handlers")]
    Signals(#[source] io::Error),
    #[error(transparent)]
    Checkpoint(#[from] railkit_checkpoint::Error),
    #[error(transparent)]
    Groups(#[from] railkit_optim_groups::Error),
    #[error(transparent)]
    Kernel(#[from] railkit_kernels::Error),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    pub(crate) fn unless_empty(bad_settings: Vec<String>) -> Result<()> {
        if bad_settings.is_empty() { Ok(()) } else { Err(Self::Settings(bad_settings)) }
    }

    /// The message followed by those of its causes.
    pub(crate) fn with_causes(&self) -> String {
        let chain = std::iter::successors(Some(self as &dyn std::error::Error), |e| e.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }
}

/// An evaluator may have a figure for each of a thousand classes.
fn first_few(names: &[String]) -> String {
    const SHOWN: usize = 20;
    match names.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{}, and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
