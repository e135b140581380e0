//! How a score is shown.

use std::fmt::{self, Display};

/// A score between 0 and 1. COCO gives -1 where there is nothing to find.
#[derive(Clone, Copy)]
pub(crate) struct Score(pub f64);

impl Score {
    pub const NONE: Self = Self(-1.0);

    /// The length of its bar.
    pub fn percent(self) -> f64 {
        100.0 * self.0.max(0.0)
    }
}

impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == Self::NONE.0 || self.0.is_nan() {
            f.write_str("–")
        } else {
            write!(f, "{:.3}", self.0)
        }
    }
}
