//! Training, validation and test sets, and the words that folders use for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a set of images is for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// For fitting.
    #[default]
    Train,
    /// For choosing among models.
    #[serde(alias = "valid")]
    Val,
    /// For the final score.
    Test,
}

impl Split {
    /// Every split.
    pub const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];

    pub(super) fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Train => &["train", "training"],
            Self::Val => &["val", "valid", "validation", "eval", "minival"],
            Self::Test => &["test", "testing"],
        }
    }

    /// The split that the last telling word of `name` speaks of, as in `instances_val2017`.
    pub(super) fn named_in(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let mut words = name.rsplit(|letter: char| !letter.is_ascii_alphabetic());
        words.find_map(|word| Self::ALL.into_iter().find(|split| split.spellings().contains(&word)))
    }
}

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.spellings()[0])
    }
}
