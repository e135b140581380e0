#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod fields;
mod key;
mod order;
mod plan;
mod reader;

pub use error::{BoxError, Error};
pub use fields::{Fields, Outline, Record, Value};
pub use key::{Key, Rng};
pub use order::{Epoch, Order, Part, Sampler, class_aware_weights};
pub use plan::{BatchSize, Plan, Shard, Tail};
pub use reader::{
    Batch, BatchContext, BatchTransform, Batches, Collate, Collect, Context, Mix, OnUnreadable,
    Pipeline, Reader, Settings, Source, Transform, parse_memsize,
};
