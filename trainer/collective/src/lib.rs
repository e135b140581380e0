#![doc = include_str!("../README.md")]

mod cores;
mod error;
mod interface;
mod job;
mod launch;
mod launchers;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "cuda")]
mod nccl;
#[cfg(feature = "cuda")]
mod rendezvous;
#[cfg(any(feature = "mpi", feature = "cuda"))]
mod watchdog;

pub use error::LaunchError;
pub use interface::{BoxError, Collective, Ranks, SingleProcess, gather};
pub use job::Job;
pub use launch::{Distribution, Launch};
pub use railkit_kernels as kernels;
