//! `split.json`: which images a run trained on and scored, and what that means for a later run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use railkit_vision::Dataset;
use railkit_vision::dataset::{HoldOut, Record, Side, Split};
use serde::{Deserialize, Serialize};

use super::Pools;
use crate::console::{counted, shown};

/// The file's name in a run folder.
pub const SPLIT_RECORD: &str = "split.json";

/// A stored format: a new field needs a default.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SplitRecord {
    /// The rule by which training images were held out, if they were.
    pub hold_out: Option<HoldOut>,
    images: Vec<Entry>,
    /// The hashes of other images that the weights were trained on, in this run or one before it.
    trained_before: BTreeSet<Hash>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    split: Split,
    hash: Hash,
    file: String,
}

/// XXH3-128 of an image file, in hexadecimal.
type Hash = String;

fn hash(record: &Record) -> Option<Hash> {
    record.digest().map(|digest| format!("{digest:032x}"))
}

fn file(record: &Record) -> String {
    shown(std::path::absolute(&record.path).as_deref().unwrap_or(&record.path))
}

/// A file's name with that of its folder, which stay when a data set is moved.
fn tail(file: &str) -> PathBuf {
    let parts: Vec<_> = Path::new(file).components().collect();
    parts[parts.len().saturating_sub(2)..].iter().collect()
}

impl SplitRecord {
    /// The record of `splits`, whose weights went through `earlier` before.
    pub fn new<'a>(
        splits: impl IntoIterator<Item = (Split, &'a Dataset)>,
        hold_out: Option<HoldOut>,
        earlier: Option<&Self>,
    ) -> Self {
        let mut images = Vec::new();
        for (split, dataset) in splits {
            let entry = |r| Some(Entry { split, hash: hash(r)?, file: file(r) });
            images.extend(dataset.records().iter().filter_map(entry));
        }
        let mut record = Self { hold_out, images, trained_before: BTreeSet::new() };
        let own: HashSet<_> = record.trained().collect();
        let before = earlier.into_iter().flat_map(Self::trained).filter(|hash| !own.contains(hash));
        record.trained_before = before.cloned().collect();
        record
    }

    /// Whether all the images are generated ones, which need no record.
    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }

    fn trained(&self) -> impl Iterator<Item = &Hash> {
        let own = self.images.iter().filter(|entry| entry.split == Split::Train);
        own.map(|entry| &entry.hash).chain(&self.trained_before)
    }

    /// One image to a line, so that `grep` and `diff` work on it.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let images: Result<Vec<_>, _> = self.images.iter().map(serde_json::to_string).collect();
        Ok(format!(
            "{{\"hold_out\":{},\n\"images\":[\n{}\n],\n\"trained_before\":{}}}\n",
            serde_json::to_string(&self.hold_out)?,
            images?.join(",\n"),
            serde_json::to_string(&self.trained_before)?
        ))
    }

    /// Says how the images of `pools` differ from the recorded ones, if they do.
    pub fn changes(&self, pools: &Pools) -> Option<String> {
        let hashes: HashSet<_> = self.images.iter().map(|entry| &entry.hash).collect();
        let tails: HashSet<_> = self.images.iter().map(|entry| tail(&entry.file)).collect();
        let records = pools.pools.iter().flat_map(|pool| pool.dataset.records());
        let now: Vec<_> =
            records.filter_map(|record| Some((hash(record)?, file(record)))).collect();
        let (changed, added): (Vec<_>, Vec<_>) = (now.iter())
            .filter(|(hash, _)| !hashes.contains(hash))
            .map(|(_, file)| file)
            .partition(|file| tails.contains(&tail(file)));
        let hashes: HashSet<_> = now.iter().map(|(hash, _)| hash).collect();
        let tails: HashSet<_> = now.iter().map(|(_, file)| tail(file)).collect();
        let is_gone = |e: &&Entry| !hashes.contains(&e.hash) && !tails.contains(&tail(&e.file));
        let gone = self.images.iter().filter(is_gone).map(|entry| &entry.file).collect();
        let parts = [(changed, "changed"), (added, "added"), (gone, "removed")];
        let parts = parts.iter().filter_map(|(files, what)| {
            Some(format!("{} {what} (first {})", counted(files.len(), "image"), files.first()?))
        });
        Some(parts.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
    }
}

/// A hash of the set of pictures in `datasets`. Weights carry it, so that they know their own data
/// set when they have left their run folder.
pub fn pictures_hash<'a>(datasets: impl IntoIterator<Item = &'a Dataset>) -> String {
    let records = datasets.into_iter().flat_map(Dataset::records);
    let digests: BTreeSet<u128> = records.filter_map(Record::digest).collect();
    let bytes: Vec<u8> = digests.into_iter().flat_map(u128::to_le_bytes).collect();
    crate::digest::sha256(&bytes)
}

/// What is known of the images that a run's first weights have seen.
#[derive(Default)]
pub struct EarlierSplit {
    pub record: Option<SplitRecord>,
    resumed: bool,
    /// For weights without a record: their [`pictures_hash`], and the rule that divided those.
    pub pictures: Option<(String, HoldOut)>,
    /// Why the split of a format 1 run on this folder cannot be told any more.
    pub lost: Option<String>,
    by_copy: HashMap<(Hash, PathBuf), Split>,
    by_hash: HashMap<Hash, Split>,
    /// For images that have been edited since. Names recur in unrelated data sets, so only a
    /// resumed run trusts less than the whole path.
    by_name: HashMap<PathBuf, Split>,
}

impl EarlierSplit {
    /// `resumed` says that the recorded run itself goes on.
    pub fn new(record: SplitRecord, resumed: bool) -> Self {
        let mut earlier = Self { resumed, ..Self::default() };
        // Training comes last, and so wins where a key is on both sides.
        let mut entries: Vec<_> = record.images.iter().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.split));
        for Entry { split, hash, file } in entries {
            earlier.by_copy.insert((hash.clone(), tail(file)), *split);
            earlier.by_hash.insert(hash.clone(), *split);
            earlier.by_name.insert(earlier.name(file), *split);
        }
        earlier.by_hash.extend(record.trained_before.iter().map(|h| (h.clone(), Split::Train)));
        Self { record: Some(record), ..earlier }
    }

    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    fn name(&self, file: &str) -> PathBuf {
        if self.resumed { tail(file) } else { file.into() }
    }

    fn split_of(&self, record: &Record) -> Option<Split> {
        self.record.as_ref()?;
        let (hash, file) = (hash(record)?, file(record));
        // Runs of format 1 may have copies on both sides, and a resumed one keeps them there.
        let as_copy = self.by_copy.get(&(hash.clone(), tail(&file))).filter(|_| self.resumed);
        as_copy.or(self.by_hash.get(&hash)).or(self.by_name.get(&self.name(&file))).copied()
    }

    /// Whether this very file, wherever it lies now, was recorded for `split`.
    pub fn has(&self, record: &Record, split: Split) -> bool {
        let as_copy = hash(record).and_then(|hash| self.by_copy.get(&(hash, tail(&file(record)))));
        as_copy == Some(&split)
    }

    pub(super) fn trained_on(&self, record: &Record) -> bool {
        self.split_of(record) == Some(Split::Train)
    }

    pub(super) fn trained_on_any(&self, dataset: &Dataset) -> bool {
        !self.resumed && dataset.records().iter().any(|record| self.trained_on(record))
    }

    /// Whether the weights were trained on each image.
    pub(super) fn trained_among(&self, dataset: &Dataset) -> anyhow::Result<Vec<bool>> {
        if let Some(reason) = &self.lost {
            anyhow::bail!("{reason}; name other images with --data, or give --split all");
        }
        Ok(match &self.pictures {
            Some((hash, rule)) if *hash == pictures_hash([dataset]) => {
                rule.choose(dataset, |_| None).into_iter().map(|held| !held).collect()
            }
            _ => dataset.records().iter().map(|record| self.trained_on(record)).collect(),
        })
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
