//! The public behaviour of the crate.

mod groups;
mod one_cycle;
mod schedules;
#[cfg(feature = "serde")]
mod written;
