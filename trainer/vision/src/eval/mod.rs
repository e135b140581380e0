//! Scores: COCO's box AP and AR, and accuracy.

mod accuracy;
mod boxes;
mod class_ids;
mod matches;
mod matching;
mod results;
mod results_file;

pub use accuracy::{Accuracy, ClassAccuracy, Guess};
pub use boxes::{BoxScores, COCO_DETECTION_CAP, ClassScores, OperatingPoint, detection_cap};
pub use class_ids::ClassIds;
pub use matches::{ImageMatches, Match, MatchCounts, MatchedDetection};
pub use results::{ResultRow, named_rows};
pub use results_file::Results;
