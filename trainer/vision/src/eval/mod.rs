//! Scores: COCO's box AP and AR, and accuracy.

mod accuracy;
mod boxes;
mod results;

pub use accuracy::{Accuracy, ClassAccuracy, Guess};
pub use boxes::{BoxScores, ClassScores, OperatingPoint};
pub use results::ResultRow;
