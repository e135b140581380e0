//! Knowing the images of a [`SplitRecord`] again, after they were moved, renamed or edited.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use railkit_vision::dataset::{HoldOut, Record, Side, Split};

use super::split_record::{Entry, SHORT, file, hash};
use super::{Pools, SplitRecord};
use crate::console::counted;

/// How many parts of a path, from its end, may have survived a move: the file with its folder, and
/// with a split's and a class's folder too.
const KEPT_PARTS: [usize; 3] = [4, 3, 2];

/// What is known of the images that a run's first weights have seen.
#[derive(Default)]
pub struct EarlierSplit {
    pub record: Option<SplitRecord>,
    resumed: bool,
    /// Why the split of a format 1 run on this folder cannot be told any more.
    pub lost: Option<String>,
    by_copy: HashMap<(String, PathBuf), Split>,
    by_hash: HashMap<String, Split>,
    /// For images that have been edited since.
    by_name: HashMap<PathBuf, Split>,
}

fn tail(file: &str, parts: usize) -> PathBuf {
    let all: Vec<_> = Path::new(file).components().collect();
    all[all.len().saturating_sub(parts)..].iter().collect()
}

/// The whole path, and then ever shorter ends of it.
fn names(file: &str) -> impl Iterator<Item = PathBuf> {
    [usize::MAX].into_iter().chain(KEPT_PARTS).map(|parts| tail(file, parts))
}

/// Training comes last, and so wins where a key is on both sides.
fn training_last(record: &SplitRecord) -> Vec<&Entry> {
    let mut entries: Vec<_> = record.images.iter().collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.split));
    entries
}

impl EarlierSplit {
    /// `resumed` says that the recorded run itself goes on.
    pub fn new(record: SplitRecord, resumed: bool) -> Self {
        let mut earlier = Self { resumed, ..Self::default() };
        for Entry { split, hash, file } in training_last(&record) {
            earlier.by_copy.insert((hash.clone(), tail(file, 2)), *split);
            earlier.by_hash.insert(hash.clone(), *split);
            earlier.by_name.insert(file.into(), *split);
        }
        Self { record: Some(record), ..earlier }
    }

    /// For a format 1 run whose split cannot be told, because of `reason`.
    pub fn lost(reason: String) -> Self {
        Self { lost: Some(reason), ..Self::default() }
    }

    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    /// Compares a resumed run's record with its present data, and says how they differ, if they do.
    ///
    /// Names recur in unrelated data, so a name stands for a recorded image only if its bytes are
    /// nowhere, and the end of a name only if its file is gone too.
    pub fn meet(&mut self, pools: &Pools) -> Option<String> {
        let record = self.record.as_ref().filter(|_| self.resumed)?;
        let records = pools.pools.iter().flat_map(|pool| pool.dataset.records());
        let now: Vec<_> = records.filter_map(|image| Some((hash(image)?, file(image)))).collect();
        let hashes: HashSet<_> = now.iter().map(|(hash, _)| hash).collect();
        let mut moved = Vec::new();
        self.by_name.clear();
        for entry in training_last(record).into_iter().filter(|e| !hashes.contains(&e.hash)) {
            let is_there = Path::new(&entry.file).exists();
            let names = names(&entry.file).take(if is_there { 1 } else { usize::MAX });
            self.by_name.extend(names.map(|name| (name, entry.split)));
            moved.extend((!is_there).then_some(&entry.file));
        }
        let new = now.iter().filter(|(hash, _)| self.split_by_hash(hash).is_none());
        let (changed, added): (Vec<_>, Vec<_>) =
            new.map(|(_, file)| file).partition(|file| self.split_by_name(file).is_some());
        let found: HashSet<_> = changed.iter().map(|file| tail(file, 2)).collect();
        moved.retain(|file| !found.contains(&tail(file, 2)));
        let parts = [(changed, "changed"), (added, "added"), (moved, "removed")];
        let parts = parts.iter().filter_map(|(files, what)| {
            Some(format!("{} {what} (first {})", counted(files.len(), "image"), files.first()?))
        });
        Some(parts.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
    }

    fn split_by_hash(&self, hash: &str) -> Option<Split> {
        let was_trained = self.record.as_ref()?.trained_before.contains(&hash[..SHORT]);
        if was_trained { Some(Split::Train) } else { self.by_hash.get(hash).copied() }
    }

    fn split_by_name(&self, file: &str) -> Option<Split> {
        names(file).find_map(|name| self.by_name.get(&name).copied())
    }

    fn split_as_copy(&self, record: &Record) -> Option<Split> {
        self.by_copy.get(&(hash(record)?, tail(&file(record), 2))).copied()
    }

    fn split_of(&self, record: &Record) -> Option<Split> {
        self.record.as_ref()?;
        // Runs of format 1 may have copies on both sides, and a resumed one keeps them there.
        (self.resumed.then(|| self.split_as_copy(record)).flatten())
            .or_else(|| self.split_by_hash(&hash(record)?))
            .or_else(|| self.split_by_name(&file(record)))
    }

    /// Whether this very file, wherever it lies now, was recorded for `split`.
    pub fn has(&self, record: &Record, split: Split) -> bool {
        self.split_as_copy(record) == Some(split)
    }

    pub(super) fn trained_on(&self, record: &Record) -> bool {
        self.split_of(record) == Some(Split::Train)
    }

    /// Where an image must go when `rule` divides its pool. What was trained on is never held out.
    /// What was held out stays so, unless another rule has been asked for.
    pub(super) fn side(&self, record: &Record, rule: &HoldOut) -> Option<Side> {
        let recorded = self.record.as_ref()?.hold_out.unwrap_or_default();
        let is_kept = *rule == recorded || *rule == HoldOut::default();
        match self.split_of(record)? {
            Split::Train => Some(Side::Train),
            _ if !is_kept => None,
            _ if self.resumed => Some(Side::Val),
            _ => Some(Side::RatherVal),
        }
    }
}
