//! Scores: COCO's box AP and AR with the errors behind them, and a classifier's accuracy.

mod accuracy;
mod answers;
mod boxes;
mod class_ids;
mod confusion;
mod curves;
mod error_costs;
mod errors;
mod join;
mod matches;
mod matching;
mod results;
mod results_file;
mod threshold;

pub use accuracy::{Accuracy, ClassAccuracy, Guess};
pub use answers::Answers;
pub use boxes::{BoxScores, COCO_DETECTION_CAP, ClassScores, detection_cap};
pub use class_ids::ClassIds;
pub use confusion::Confusion;
pub use curves::ClassCurves;
pub use errors::{BoxErrors, ErrorKind, FalsePositive, Mistake};
pub use matches::{ImageMatches, Match, MatchedDetection};
pub use matching::must_be_found;
pub use results::{ResultRow, named_rows};
pub use results_file::Results;
pub use threshold::OperatingPoint;
