//! The runs that one `railkit train` makes.

use std::path::{Path, PathBuf};

use super::{Draft, TRAIN_LOADER, builtin};
use crate::runs;

#[derive(Clone, PartialEq)]
pub enum Resume {
    No,
    Newest,
    From(PathBuf),
}

/// The one run, or the folds, that a request comes to.
pub struct Plan {
    /// The run's config, or the one that the folds start from.
    pub draft: Draft,
    pub folds: Option<Folds>,
    /// Names the run folder if nothing else does.
    pub name: String,
    pub output_dir: Option<PathBuf>,
    pub resume: Resume,
}

/// The folds of a cross-validation that are to be trained.
pub struct Folds {
    pub count: usize,
    /// Each one's number and config.
    pub runs: Vec<(usize, Draft)>,
}

impl Plan {
    /// Each run's config, with its folder below the output folder.
    pub fn runs(&self) -> Vec<(PathBuf, &Draft)> {
        let Some(folds) = &self.folds else { return vec![(PathBuf::new(), &self.draft)] };
        folds.runs.iter().map(|(fold, draft)| (runs::fold_folder(*fold), draft)).collect()
    }

    /// The number of folds, if all of them are trained.
    pub fn all_folds(&self) -> Option<usize> {
        self.folds.as_ref().filter(|folds| folds.runs.len() == folds.count).map(|folds| folds.count)
    }
}

/// The number of folds that the config in `file` speaks of.
pub fn fold_count(file: &Path) -> anyhow::Result<u16> {
    Ok(builtin::loader().load(file)?.get(&format!("{TRAIN_LOADER}.dataset.folds"))?)
}
