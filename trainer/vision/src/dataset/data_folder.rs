//! The splits of a data folder: its own, or a held-out share of its training images.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dataset, HoldOut, LabelFormat, Layout, OnBadFile, Split};
use crate::error::require;
use crate::{Error, Result};

/// One split of a data folder in any layout that [`Layout`] recognises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DataFolder {
    /// The folder, or its COCO file or `data.yaml`.
    pub dir: PathBuf,
    /// Which images to use.
    pub split: Split,
    /// Which labels to read, where the folder has several kinds.
    pub label_format: Option<LabelFormat>,
    /// The share of the training images held out for validation, if the folder has no such split.
    pub val_fraction: f64,
    /// Hold out this fold of the training images, counted from 0, and validate on it.
    pub fold: Option<usize>,
    /// The number of folds.
    pub folds: usize,
    /// Decides which images are held out. It is apart from a run's seed, so that runs compare.
    pub split_seed: u64,
}

impl Default for DataFolder {
    fn default() -> Self {
        Self::new("", Split::Train)
    }
}

impl DataFolder {
    /// The settings for one split of `dir`.
    pub fn new(dir: impl Into<PathBuf>, split: Split) -> Self {
        let (dir, HoldOut { fraction: val_fraction, seed: split_seed, .. }) =
            (dir.into(), HoldOut::default());
        Self { dir, split, label_format: None, val_fraction, fold: None, folds: 5, split_seed }
    }

    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        let fraction = self.val_fraction;
        require(!self.dir.as_os_str().is_empty(), "dir", "a data folder", &self.dir)?;
        require(0.0 < fraction && fraction < 1.0, "val_fraction", "between 0 and 1", fraction)?;
        require(self.folds >= 2, "folds", "at least 2", self.folds)?;
        if let Some(fold) = self.fold {
            require(fold < self.folds, "fold", &format!("0 to {}", self.folds - 1), fold)?;
        }
        Ok(())
    }

    /// Recognises the layout.
    pub fn layout(&self) -> Result<Layout> {
        self.check()?;
        Layout::detect_as(&self.dir, self.label_format)
    }

    /// The rule that these settings describe.
    pub fn hold_out(&self) -> HoldOut {
        let fold = self.fold.map(|fold| (fold, self.folds));
        HoldOut { fraction: self.val_fraction, fold, seed: self.split_seed }
    }

    /// The folder's own split that has the images, and the rule that divides it if they are only a part.
    pub fn source(&self, layout: &Layout) -> (Split, Option<HoldOut>) {
        if self.split == Split::Test || (self.fold.is_none() && layout.has(Split::Val)) {
            return (self.split, None);
        }
        (Split::Train, Some(self.hold_out()))
    }

    /// Recognises the layout and reads the split's labels. Holding images out reads their files too.
    pub fn open(&self) -> Result<Dataset> {
        let layout = self.layout()?;
        let (split, rule) = self.source(&layout);
        let mut dataset = layout.open(split)?;
        let Some(rule) = rule else { return Ok(dataset) };
        dataset.hash_images();
        let held = rule.choose(&dataset, |_| None);
        if self.split == Split::Val && !held.contains(&true) {
            dataset.report_problems(OnBadFile::Stop)?;
            let cause = format!(
                "none of its {} images can be held out without leaving a class untrained",
                dataset.len()
            );
            return Err(Error::file(&self.dir, cause));
        }
        let mut held = held.into_iter();
        dataset.retain(|_| held.next() == Some(self.split == Split::Val));
        Ok(dataset)
    }
}
