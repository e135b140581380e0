#![doc = include_str!("../README.md")]

mod best;
mod buckets;
pub mod collective;
mod data;
mod difference;
mod error;
mod evaluator;
mod folder;
mod hook;
mod journal;
mod lock;
mod meter;
mod milestones;
mod optimizer;
mod readings;
mod record;
mod run;
mod selection;
mod settings;
mod signals;
mod splits;
mod start;
mod state;
mod step;
mod tally;
mod task;
mod tensorboard;
mod timeline;
mod trainer;
mod weights;

pub use collective::{Collective, Ranks, SingleProcess};
pub use data::{Batches, TrainData};
pub use error::{BoxError, Error, Result};
pub use evaluator::{Evaluation, Evaluator, Metadata, Metrics};
pub use folder::{Resumption, RunFolder, Start};
pub use hook::{Best, Ending, Event, Flow, Hook, Outcome, Progress, Row};
pub use meter::{Meter, Meters};
pub use optimizer::{Algorithm, OptimizerSettings};
pub use settings::{Better, EarlyStopping, Ema, Scaler, Settings};
pub use signals::Signals;
pub use step::Step;
pub use task::{Model, Parameter, Role, Task};
pub use timeline::Timeline;
pub use trainer::Trainer;
pub use weights::{Layout, export_weights, import_weights, layouts};
pub use {
    railkit_checkpoint as checkpoint, railkit_kernels as kernels, railkit_optim_groups as groups,
};

/// The `tracing` target of the few messages that should stand out on a console.
pub const IMPORTANT: &str = "railkit::important";

/// The `tracing` target of what belongs in the log file but would crowd a console: the arguments
/// with their values, and the rows that hooks also get.
pub const DETAILS: &str = "railkit::details";
