//! What outlasts the process: the run folder, its checkpoints, and the best weights.

mod checkpoint;
mod folder;
mod lock;
mod selection;
mod snapshot;
mod torch;
mod writer;

pub(crate) use checkpoint::{Position, RunSpec, RunState, Stages};
pub(crate) use folder::{CHECKPOINTS, MODEL_BEST, MODEL_LAST, holds_run};
pub use folder::{Resumption, RunFolder, Start};
pub use selection::Best;
pub(crate) use snapshot::{EMA, MODEL, Snapshot};
pub(crate) use writer::CheckpointWriter;
