#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
// The formats share their descriptions of stored bytes, and each uses only some.
#![cfg_attr(not(all(feature = "pytorch", feature = "mindspore")), allow(dead_code))]

mod average;
mod checkpoint;
mod contents;
mod dtype;
mod durable;
mod entry;
mod error;
mod find;
mod formats;
mod limits;
mod log;
#[cfg(any(feature = "pytorch", feature = "paddle"))]
mod pickle;
mod save;
mod source;
mod storage;
mod store;
mod tensor;
mod transfer;
mod weights;

pub use average::average;
pub use checkpoint::Checkpoint;
pub use contents::Format;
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
