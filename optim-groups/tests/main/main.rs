//! The public behaviour of the crate.

mod groups;
mod schedules;
