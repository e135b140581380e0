#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each module uses only those before it.
mod error;

pub mod graph;

#[cfg(feature = "onnx")]
pub mod onnx;
mod program;

mod ops;

mod plan;

mod run;

pub use error::{BoxError, Error, Result};
pub use graph::{
    Conv, Element, Feed, Freeze, Graph, Init, Input, Linear, Mode, Norm, Tensor, Trace,
};
pub use ops::Operand;
pub use program::{ParameterMut, Precision, Profile, Timing};
pub use railkit_kernels as kernels;
pub use run::{Network, Output, Pass};
