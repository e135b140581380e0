//! Which folder a run writes to, and what may be replaced there.

use std::path::{Path, PathBuf};

use railkit_config::Config;
use railkit_trainer::Collective;

use crate::console::shown;
use crate::data::{SPLIT_RECORD, identity};
use crate::recipe::{self, Plan, Resume, Settings, TRAIN_LOADER, fold_count};
use crate::run_summary::{RunSummary, SUMMARY};
use crate::runs::{
    CONFIG, FOLDS, METRICS, REPORT, RESULTS, TEST_RESULTS, folds_in, has_events, is_run,
    run_folder_of,
};

/// The files that a run writes beside its weights and its summary.
const WRITTEN: [&str; 9] = [
    CONFIG,
    SPLIT_RECORD,
    REPORT,
    METRICS,
    RESULTS[0],
    TEST_RESULTS[0],
    RESULTS[1],
    TEST_RESULTS[1],
    "wandb_upload.py",
];

/// The folder that was asked for, before anyone has looked whether it is taken.
pub enum OutputDir {
    /// The user named it, so it is this one or none.
    Exactly(PathBuf),
    /// A default, which gets a number if it is taken.
    OrNumbered(PathBuf),
}

impl OutputDir {
    pub fn new(plan: &Plan, settings: &Settings) -> Self {
        let continued = match &plan.resume {
            Resume::From(checkpoint) if !settings.test_only && plan.folds.is_none() => {
                run_folder_of(checkpoint)
            }
            _ => None,
        };
        match (plan.output_dir.clone().or(continued), settings.output_dir.clone()) {
            (Some(named), _) => Self::Exactly(named),
            (None, usual) => {
                Self::OrNumbered(usual.unwrap_or_else(|| Path::new("runs").join(&plan.name)))
            }
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Exactly(path) | Self::OrNumbered(path)) = self;
        path
    }

    /// The first free one of `DIR`, `DIR-2`, `DIR-3`, ...; the last taken one for a bare `-r`.
    pub fn choose(&self, resume: &Resume, collective: &dyn Collective) -> anyhow::Result<PathBuf> {
        let Self::OrNumbered(base) = self else { return Ok(self.path().to_owned()) };
        let numbered = |number: u64| {
            let mut name = base.components().collect::<PathBuf>().into_os_string();
            name.extend((number > 1).then(|| std::ffi::OsString::from(format!("-{number}"))));
            PathBuf::from(name)
        };
        let has_entries =
            |folder: PathBuf| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        let taken = (1..).take_while(|number| has_entries(numbered(*number))).count() as u64;
        let number = if *resume == Resume::Newest { taken.max(1) } else { taken + 1 };
        // Rank 0 decides, as it alone writes there.
        let numbers =
            collective.all_gather(&number.to_le_bytes()).map_err(anyhow::Error::from_boxed)?;
        Ok(numbered(u64::from_le_bytes(numbers[0].as_slice().try_into()?)))
    }
}

/// A message if training as `config` says would mix a run, folds, or different folds in `folder`.
pub fn other_use(folder: &Path, plan: &Plan, config: &Config, force: bool) -> Option<String> {
    let folds = folds_in(folder);
    let held = match (&plan.folds, folds.first()) {
        _ if config.get("test_only").unwrap_or(false) => return None,
        (None, Some(_)) if !is_run(folder) => "the folds of a cross-validation",
        (Some(_), _) if is_run(folder) => "a run",
        (Some(_), None) if folder.join(FOLDS).exists() && !force => {
            let saved = fold_count(&folder.join(FOLDS));
            saved
                .is_err()
                .then_some("a folds.yaml that no run has written (--force replaces it)")?
        }
        (Some(_), Some(other_fold)) => {
            let theirs = recipe::loader().load(other_fold.join(CONFIG)).ok()?;
            let [count, dir] = ["folds", "dir"].map(|key| format!("{TRAIN_LOADER}.dataset.{key}"));
            let place =
                |config: &Config| config.get::<PathBuf>(&dir).ok().map(|dir| identity(&dir));
            // With `-r`, other data is the same data after a move.
            let is_same = config.get::<usize>(&count).ok() == theirs.get(&count).ok()
                && (plan.resume != Resume::No || place(config) == place(&theirs));
            (!is_same).then_some("folds of other data, or another number of them")?
        }
        _ => return None,
    };
    Some(format!("{} holds {held}: choose another --output-dir", shown(folder)))
}

/// A message if `folder` has files that are no run's, under names that a run writes.
pub fn foreign_files(folder: &Path) -> Option<String> {
    let mut names = WRITTEN.to_vec();
    names.retain(|_| !has_events(folder) && !is_run(folder));
    // Earlier releases wrote none, so one in their folders may well be the user's.
    names.extend(matches!(RunSummary::read(folder), Ok(None)).then_some(SUMMARY));
    names.retain(|name| folder.join(name).symlink_metadata().is_ok());
    (!names.is_empty()).then(|| {
        format!(
            "the run would replace {} in {}, which no run has written: choose another --output-dir, or give --force",
            names.join(" and "),
            shown(folder)
        )
    })
}

/// Why `folder` cannot be written to, found without making it.
pub fn unwritable(folder: &Path) -> Option<String> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let cause = match nearest.is_dir() {
        true => {
            let kind = tempfile::tempfile_in(nearest).err()?.kind();
            format!("no file can be made in {} ({kind})", shown(nearest))
        }
        false => format!("{} is a file", shown(nearest)),
    };
    Some(format!("cannot write to the output folder {}: {cause}", shown(folder)))
}
