//! Communication between the processes of a data-parallel job.

mod interface;

pub use interface::{Collective, Ranks, SingleProcess};
pub(crate) use interface::{all_succeed, gather};
