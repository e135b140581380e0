#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![allow(unsafe_code, reason = "SIMD intrinsics and device memory")]

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod error;
mod memory;
pub mod ops;

pub use cpu::Level;
#[cfg(feature = "cuda")]
pub use cuda::{Communicator, CommunicatorId};
pub use device::{Device, Operation};
pub use error::{Error, Result};
pub use half::bf16;
pub use memory::{Buffer, DType, Element, Place, Span, SpanMut};
