#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod footprint;
pub mod graph;
mod init;
mod layers;
mod network;
#[cfg(feature = "onnx")]
pub mod onnx;
mod pass;
mod plan;
mod pool;
mod profile;
mod store;
mod tensor;

pub use error::{BoxError, Error, Result};
pub use graph::Graph;
pub use init::Init;
pub use layers::{Conv, Freeze, Norm};
pub use network::{Network, Precision};
pub use pass::{Input, Mode, Output, OutputGradient, Pass};
pub use profile::{Profile, Runner, Timing};
pub use store::ParameterMut;
pub use tensor::Tensor;

pub use railkit_kernels as kernels;
