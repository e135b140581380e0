//! What detectors' losses share: the labels as tensors, and matching predictions to them.

mod matching;
mod targets;

pub use self::matching::Matches;
pub use self::targets::BoxTargets;
pub(crate) use self::targets::{average_count, objects, require_boxes};
