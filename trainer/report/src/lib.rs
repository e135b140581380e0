#![doc = include_str!("../README.md")]

mod boxes;
mod browser;
mod chart;
mod classes;
mod comparison;
mod confusion;
mod curves;
mod error;
mod generator;
mod page;
mod row;
mod score;
mod thresholds;

pub use self::comparison::{ComparedRun, Comparison, Table};
pub use self::error::Error;
pub use self::generator::generator_of;
pub use self::page::{Predictions, Report};
pub use self::row::Row;
