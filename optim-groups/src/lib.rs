#![doc = include_str!("../README.md")]

mod assign;
mod error;
mod grouping;
mod layers;
mod pattern;
mod schedule;
mod warmup;

pub use assign::{Assignment, Group, Warning};
pub use error::Error;
pub use grouping::{Grouping, NoDecay, Overlap, Overrides, Parameter, Rule};
pub use layers::LayerDecay;
pub use schedule::{Decay, Rate, Schedule, Time};
pub use warmup::Warmup;
