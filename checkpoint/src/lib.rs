#![doc = include_str!("../README.md")]

mod average;
mod buffer;
mod checkpoint;
mod dtype;
mod durable;
mod entry;
mod error;
mod find;
mod formats;
mod limits;
mod pickle;
mod slabs;
mod source;
mod store;
mod tensor;
mod transfer;
mod weights;

pub use average::average;
pub use checkpoint::{Checkpoint, Format};
pub use dtype::DType;
pub use durable::write_atomically;
pub use error::{Error, Fault, Result};
pub use find::{Found, Mode, find_models, folds, latest_run, load_models};
pub use store::{Goal, Recovery, Retention, State, Store, newest_intact};
pub use tensor::{Tensor, TensorInfo};
pub use transfer::{
    Mismatch, Preset, Report, Rule, Rules, best_subtrees, compare, convert, is_batch_counter,
    suggest_rules, transfer,
};
pub use weights::Weights;

/// The version of the stored format that this crate writes. It reads this version and all earlier ones.
pub const FORMAT_VERSION: u32 = 1;
