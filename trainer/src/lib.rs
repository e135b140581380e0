#![doc = include_str!("../README.md")]

mod data;
mod difference;
mod error;
mod evaluator;
mod gather;
mod hook;
mod log;
mod model;
mod optimizer;
mod run;
mod settings;
mod state;
mod task;
mod timeline;
mod trainer;
mod weights;

pub use data::{Batches, TrainData};
pub use error::{BoxError, Error, Result};
pub use evaluator::{Evaluation, Evaluator, Metadata, Metrics};
pub use hook::{Ending, Event, Flow, Hook, Outcome, Progress};
pub use log::{Meter, Meters, Row, time_spent};
pub use model::{Model, Parameter, Role};
pub use optimizer::{Algorithm, OptimizerSettings};
pub use railkit_collective::{Collective, Ranks, SingleProcess};
pub use run::Signals;
pub use settings::{Better, EarlyStopping, Ema, Scaler, Settings};
pub use state::{Best, Resumption, RunFolder, Start};
pub use task::{Step, Task};
pub use timeline::Timeline;
pub use trainer::Trainer;
pub use weights::{Layout, export_weights, import_weights, layouts};
pub use {
    railkit_checkpoint as checkpoint, railkit_collective as collective, railkit_kernels as kernels,
    railkit_optim_groups as groups,
};

/// The `tracing` target of the few messages that should stand out on a console.
pub const IMPORTANT: &str = "railkit::important";

/// The `tracing` target of what belongs in the log file but would crowd a console: the arguments
/// with their values, and the rows that hooks also get.
pub const DETAILS: &str = "railkit::details";
