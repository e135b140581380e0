//! What outlasts the process: the run folder, its checkpoints, and the best weights.

mod checkpoint;
mod folder;
mod lock;
mod selection;
pub(crate) mod weights;
mod writer;

pub(crate) use checkpoint::{EMA, MODEL, Position, RunSpec, RunState};
pub(crate) use folder::{CHECKPOINTS, MODEL_BEST, MODEL_LAST, holds_run};
pub use folder::{Resumption, RunFolder, Start};
pub use selection::Best;
pub use weights::{Layout, export_weights, import_weights, layouts};
pub(crate) use writer::CheckpointWriter;
