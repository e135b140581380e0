#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![allow(unsafe_code, reason = "SIMD intrinsics and device memory")]

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod element;
mod error;
mod level;
mod memory;
pub mod ops;

#[cfg(feature = "cuda")]
pub use cuda::{Communicator, CommunicatorId, Cudnn, Replays};
pub use device::Device;
pub use element::{DType, Element, Place};
pub use error::{Error, Result};
pub use half::bf16;
pub use level::Level;
pub use memory::{Buffer, Span, SpanMut};
pub use ops::backend::Operation;
