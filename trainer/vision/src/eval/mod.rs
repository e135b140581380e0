//! Scores: COCO's box AP and AR, and accuracy.

mod accuracy;
mod boxes;
mod matching;
mod results;

pub use accuracy::{Accuracy, ClassAccuracy, Guess};
pub use boxes::{BoxScores, COCO_DETECTION_CAP, ClassScores, OperatingPoint, detection_cap};
pub use results::{ResultRow, named_rows};
