#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod assign;
mod error;
mod grouping;
mod layers;
mod parameter;
mod pattern;
mod rule;
mod schedule;
mod warning;

pub use assign::{Assignment, Group};
pub use error::Error;
pub use grouping::{Grouping, NoDecay, Overlap};
pub use layers::LayerDecay;
pub use parameter::Parameter;
pub use rule::{Overrides, Rule};
pub use schedule::{Anneal, CustomCurve, Decay, OneCycle, Rate, Schedule, Time, Warmup};
pub use warning::Warning;
