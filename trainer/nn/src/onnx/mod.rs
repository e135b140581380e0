//! ONNX files (opset 17), which [`Network::to_onnx`](crate::Network::to_onnx) writes.

mod builder;
mod proto;
mod writer;

pub use self::builder::is_own;
pub(crate) use self::builder::{Attribute, Kind};
pub(crate) use self::writer::{Export, Exported, Site, Writer};
