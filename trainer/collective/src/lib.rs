#![doc = include_str!("../README.md")]

mod cores;
mod interface;
mod job;
mod launch;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "cuda")]
mod nccl;
#[cfg(feature = "cuda")]
mod rendezvous;
#[cfg(any(feature = "mpi", feature = "cuda"))]
mod watchdog;

pub use interface::{BoxError, Collective, Ranks, SingleProcess, gather};
pub use job::Job;
pub use launch::{Distribution, Launch, LaunchError};
pub use railkit_kernels as kernels;
