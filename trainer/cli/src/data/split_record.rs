//! `split.json`: which images a run trained on and scored.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::Context;
use railkit_vision::Dataset;
use railkit_vision::dataset::{HoldOut, Record, Split};
use serde::{Deserialize, Serialize};

use crate::console::shown;

/// The file's name in a run folder.
pub const SPLIT_RECORD: &str = "split.json";
/// The digits of a hash by which an image that is only remembered is known. A million such images
/// and a million new ones have one chance in 280 of a single mix-up.
pub(super) const SHORT: usize = 12;
/// More short hashes than this would crowd a safetensors header.
const MAX_IN_WEIGHTS: usize = 4_000_000;

/// A stored format: a new field needs a default.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SplitRecord {
    /// The rule by which training images were held out, if they were.
    pub hold_out: Option<HoldOut>,
    /// Whether they were dealt out as format 1 did, and not by their hashes.
    pub dealt: bool,
    pub(super) images: Vec<Entry>,
    /// The short hashes of other images that the weights were trained on, in this run or one before it.
    pub(super) trained_before: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub split: Split,
    /// XXH3-128 of the file, in hexadecimal.
    pub hash: String,
    pub file: String,
}

pub(super) fn hash(record: &Record) -> Option<String> {
    record.digest().map(|digest| format!("{digest:032x}"))
}

pub(super) fn file(record: &Record) -> String {
    shown(std::path::absolute(&record.path).as_deref().unwrap_or(&record.path))
}

impl SplitRecord {
    /// The record of `splits`, whose weights went through `earlier` before.
    pub fn new<'a>(
        splits: impl IntoIterator<Item = (Split, &'a Dataset)>,
        hold_out: Option<HoldOut>,
        earlier: Option<&Self>,
    ) -> Self {
        let mut record = Self { hold_out, ..Self::default() };
        for (split, dataset) in splits {
            let entry = |r| Some(Entry { split, hash: hash(r)?, file: file(r) });
            record.images.extend(dataset.records().iter().filter_map(entry));
        }
        let own: HashSet<_> = record.trained().collect();
        let before = earlier.into_iter().flat_map(Self::trained).filter(|hash| !own.contains(hash));
        record.trained_before = before.map(str::to_owned).collect();
        record
    }

    /// The record that a run folder holds, if it has one.
    pub fn read(run: &Path) -> anyhow::Result<Option<Self>> {
        let file = run.join(SPLIT_RECORD);
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(&file)?)?);
        file.is_file()
            .then(read)
            .transpose()
            .with_context(|| format!("cannot read {}", shown(&file)))
    }

    /// What weights know of their images: all that `texts` of [`Self::to_metadata`] name.
    pub fn from_metadata<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let hashes = texts.into_iter().flat_map(str::split_ascii_whitespace);
        Self { trained_before: hashes.map(str::to_owned).collect(), ..Self::default() }
    }

    /// The short hashes of the images that were trained on, for weights to carry.
    pub fn to_metadata(&self) -> String {
        let hashes: BTreeSet<_> = self.trained().collect();
        Vec::from_iter(hashes.into_iter().take(MAX_IN_WEIGHTS)).join(" ")
    }

    /// Whether all the images are generated ones, which need no record.
    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }

    /// The first file of the validation split, if there was one.
    pub fn first_validated(&self) -> Option<&str> {
        self.images.iter().find(|entry| entry.split == Split::Val).map(|entry| &*entry.file)
    }

    /// The number of images in `split`.
    pub fn count(&self, split: Split) -> usize {
        self.images.iter().filter(|entry| entry.split == split).count()
    }

    /// The hashes of the images in `split`.
    pub fn hashes(&self, split: Split) -> HashSet<&str> {
        self.images.iter().filter(|entry| entry.split == split).map(|entry| &*entry.hash).collect()
    }

    fn trained(&self) -> impl Iterator<Item = &str> {
        let own = self.images.iter().filter(|entry| entry.split == Split::Train);
        let own = own.filter_map(|entry| entry.hash.get(..SHORT));
        own.chain(self.trained_before.iter().map(String::as_str))
    }

    /// One image to a line, so that `grep` and `diff` work on it.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let images: Result<Vec<_>, _> = self.images.iter().map(serde_json::to_string).collect();
        Ok(format!(
            "{{\"hold_out\":{},\"dealt\":{},\n\"images\":[\n{}\n],\n\"trained_before\":{}}}\n",
            serde_json::to_string(&self.hold_out)?,
            self.dealt,
            images?.join(",\n"),
            serde_json::to_string(&self.trained_before)?
        ))
    }
}
