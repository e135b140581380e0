//! The public behaviour of the crate.

mod fields;
mod fixture;
mod orders;
mod plans;
mod reader;
mod workers;
