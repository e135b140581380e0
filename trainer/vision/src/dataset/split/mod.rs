//! Training, validation and test sets, and the words that folders use for them.

mod hold_out;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::hold_out::{HoldOut, Side};

/// Words that stand beside a split's name without changing its meaning.
const FILLERS: [&str; 24] = [
    "annotation",
    "annotations",
    "batch",
    "coco",
    "data",
    "dataset",
    "files",
    "image",
    "images",
    "img",
    "imgs",
    "instances",
    "json",
    "label",
    "labels",
    "list",
    "obj",
    "part",
    "s",
    "seg",
    "set",
    "txt",
    "xml",
    "yolo",
];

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
            Self::Val => &[
                "val",
                "valid",
                "validation",
                "validate",
                "validating",
                "eval",
                "evaluation",
                "minival",
            ],
            Self::Test => &["test", "testing"],
        }
    }

    /// The split that the last telling word of `name` speaks of, as in `instances_val2017`.
    pub(super) fn named_in(name: &str) -> Option<Self> {
        let words = words(name);
        let splits: Vec<_> = words.iter().map(|word| Self::of_word(word)).collect();
        let Some(last) = splits.iter().rposition(Option::is_some) else {
            // Only alone does `dev` mean validation: `test-dev` is a test set.
            return (words == ["dev"]).then_some(Self::Val);
        };
        // `train_val` and `train_test_split` hold more than one split.
        let joins = splits[..last].last() == Some(&Some(Self::Train));
        splits[last].filter(|&split| split == Self::Train || !joins)
    }

    /// The split, if `name` says nothing else: `obj_train_data`, but not `train_station`.
    pub(super) fn named_by(name: &str) -> Option<Self> {
        let telling = words(name).into_iter().filter(|word| !FILLERS.contains(&word.as_str()));
        match telling.collect::<Vec<_>>().as_slice() {
            [word] => Self::named_in(word),
            [word, dev] if dev == "dev" => Self::of_word(word),
            _ => None,
        }
    }

    /// The split that each of some relative paths names; the last telling part counts.
    ///
    /// `test_tube` may be a class, so such names count only beside a training split.
    pub(super) fn of_folders(folders: &[&Path]) -> Vec<Option<Self>> {
        let by = |rule: fn(&str) -> Option<Self>| -> Vec<_> {
            let parts = |path: &&Path| path.iter().rev().find_map(|p| rule(&p.to_string_lossy()));
            folders.iter().map(parts).collect()
        };
        let loose = by(Self::named_in);
        let has = |split| loose.contains(&Some(split));
        if has(Self::Train) && (has(Self::Val) || has(Self::Test)) {
            loose
        } else {
            by(Self::named_by)
        }
    }

    fn of_word(word: &str) -> Option<Self> {
        let joined = |spelling: &&str| {
            word.strip_prefix(spelling).is_some_and(|s| s.is_empty() || FILLERS.contains(&s))
        };
        Self::ALL.into_iter().find(|split| split.spellings().iter().any(joined))
    }
}

/// Whether `name` speaks of the training and validation images together.
pub(super) fn is_trainval(name: &str) -> bool {
    words(name).concat().contains("trainval")
}

/// The runs of letters in `name`, in lower case. A capital after a small letter starts a word.
pub(super) fn words(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), ' ');
    for letter in name.chars() {
        if letter.is_alphabetic() {
            let starts =
                !previous.is_alphabetic() || (previous.is_lowercase() && letter.is_uppercase());
            match words.last_mut() {
                Some(word) if !starts => word.extend(letter.to_lowercase()),
                _ => words.push(letter.to_lowercase().collect()),
            }
        }
        previous = letter;
    }
    words
}

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.spellings()[0])
    }
}
