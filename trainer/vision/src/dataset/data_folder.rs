//! Training, validation and test sets: those of a folder, or a seeded share of its training images.

use std::path::PathBuf;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dataset, Layout, Split};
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
        Self { dir: dir.into(), split, val_fraction: 0.2, fold: None, folds: 5, split_seed: 0 }
    }

    /// Recognises the layout and reads the split's labels.
    pub fn open(&self) -> Result<Dataset> {
        let fraction = self.val_fraction;
        require(!self.dir.as_os_str().is_empty(), "dir", "a data folder", &self.dir)?;
        require(0.0 < fraction && fraction < 1.0, "val_fraction", "between 0 and 1", fraction)?;
        require(self.folds >= 2, "folds", "at least 2", self.folds)?;
        if let Some(fold) = self.fold {
            require(fold < self.folds, "fold", &format!("0 to {}", self.folds - 1), fold)?;
        }
        let layout = Layout::detect(&self.dir)?;
        if self.split == Split::Test || (self.fold.is_none() && layout.has(Split::Val)) {
            return layout.open(self.split);
        }
        let mut dataset = layout.open(Split::Train)?;
        let least = if self.fold.is_some() { self.folds } else { 2 };
        if dataset.len() < least {
            dataset.report_problems(super::OnBadFile::Stop)?;
            let cause = format!("holding images out needs {least}, but it has {}", dataset.len());
            return Err(Error::file(&self.dir, cause));
        }
        let mut held_out = self.held_out(&dataset).into_iter();
        dataset.retain(|_| held_out.next() == Some(self.split == Split::Val));
        Ok(dataset)
    }

    /// Deals the images out in a seeded order, class by class, so that each class gets its share.
    fn held_out(&self, dataset: &Dataset) -> Vec<bool> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.split_seed);
        let keyed =
            dataset.records.iter().zip(0..).map(|(r, index)| (r.class, rng.next_u64(), index));
        let mut order: Vec<(_, _, usize)> = keyed.collect();
        order.sort_unstable();
        let total = order.len();
        let wanted = ((total as f64 * self.val_fraction).round() as usize).clamp(1, total - 1);
        let mut held_out = vec![false; total];
        for (place, (.., index)) in order.into_iter().enumerate() {
            held_out[index] = match self.fold {
                Some(fold) => place % self.folds == fold,
                None => (place + 1) * wanted / total > place * wanted / total,
            };
        }
        held_out
    }
}
