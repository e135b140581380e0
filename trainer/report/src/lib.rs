#![doc = include_str!("../README.md")]

mod boxes;
mod chart;
mod classes;
mod curves;
mod error;
mod page;
mod pictures;
mod row;
mod score;

pub use self::error::Error;
pub use self::page::{Predictions, Report};
pub use self::row::Row;
