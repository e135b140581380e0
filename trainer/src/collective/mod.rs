//! Communication between the processes of a data-parallel job.
//!
//! [`Launch`] reads what the launcher says, and [`Job`] connects the ranks with the engine that suits.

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

pub use interface::{Collective, Ranks, SingleProcess};
pub(crate) use interface::{all_succeed, gather};
pub use job::Job;
pub use launch::{Distribution, Launch, LaunchError};
