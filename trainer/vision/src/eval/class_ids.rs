//! The ways in which results number their classes.

use std::collections::HashMap;

use super::results_file::ClassMention;
use crate::Dataset;

/// What a result's `category_id` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassIds {
    /// The labels' own id. Results of a class that they do not list are left out.
    Labels,
    /// The class's place in the labels' list, counted from 0.
    Index,
    /// One more than the labels' id.
    OneHigher,
    /// One less than the labels' id.
    OneLower,
}

impl ClassIds {
    pub(super) const ALL: [Self; 4] = [Self::Labels, Self::Index, Self::OneHigher, Self::OneLower];

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Index => "index",
            Self::OneHigher => "one-higher",
            Self::OneLower => "one-lower",
        }
    }

    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::Labels => "use the labels' own ids",
            Self::Index => "count the classes from 0",
            Self::OneHigher => "have ids one higher than the labels'",
            Self::OneLower => "have ids one lower than the labels'",
        }
    }

    /// The class index of each of `classes`.
    pub(super) fn read(self, classes: &[ClassMention], truth: &Dataset) -> Vec<Option<usize>> {
        let listed = truth.categories().iter().zip(0..).chain(truth.merged_categories());
        let by_id: HashMap<i64, usize> = listed.map(|(one, class)| (one.id, class)).collect();
        let class = |id: i64| match self {
            Self::Labels => by_id.get(&id).copied(),
            Self::Index => id.try_into().ok().filter(|&class| class < truth.categories().len()),
            Self::OneHigher => by_id.get(&id.checked_sub(1)?).copied(),
            Self::OneLower => by_id.get(&id.checked_add(1)?).copied(),
        };
        classes.iter().map(|mention| class(mention.id?)).collect()
    }
}

impl std::str::FromStr for ClassIds {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|ids| ids.word() == word);
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::word).join(", ")))
    }
}
