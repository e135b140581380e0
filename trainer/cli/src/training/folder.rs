//! Which folder a run writes to, and what may be replaced there.

use std::path::{Path, PathBuf};

use railkit_config::Config;
use railkit_trainer::Collective;

use super::{Request, Resume};
use crate::console::shown;
use crate::data::{SPLIT_RECORD, identity};
use crate::recipe::{self, SAVED, Settings, TRAIN_LOADER};
use crate::report::REPORT;

/// Beside the folds of a cross-validation: the config that each of them starts from.
pub const FOLDS: &str = "folds.yaml";
const WEIGHTS: [&str; 2] = ["model_best.safetensors", "model_last.safetensors"];
pub const TEST_RESULTS: [&str; 2] = ["detections_test.json", "predictions_test.json"];
/// The other files that a run writes.
const WRITTEN: [&str; 9] = [
    SAVED,
    SPLIT_RECORD,
    REPORT,
    "metrics.jsonl",
    "detections.json",
    TEST_RESULTS[0],
    "predictions.json",
    TEST_RESULTS[1],
    "wandb_upload.py",
];

/// The folder that was asked for, before anyone has looked whether it is taken.
pub enum Wanted {
    /// The user named it, so it is this one or none.
    Exactly(PathBuf),
    /// A default, which gets a number if it is taken.
    OrNumbered(PathBuf),
}

impl Wanted {
    pub fn new(request: &Request, settings: &Settings) -> Self {
        let continued = match &request.resume {
            Resume::From(checkpoint) if !settings.test_only && request.folds.is_none() => {
                run_folder_of(checkpoint)
            }
            _ => None,
        };
        match (request.output_dir.clone().or(continued), settings.output_dir.clone()) {
            (Some(named), _) => Self::Exactly(named),
            (None, usual) => {
                Self::OrNumbered(usual.unwrap_or_else(|| Path::new("runs").join(&request.name)))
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

pub fn fold_folder(fold: usize) -> String {
    format!("fold{fold}")
}

/// Whether railkit has trained in `folder`.
pub fn is_run(folder: &Path) -> bool {
    let has_weights = WEIGHTS.iter().any(|name| folder.join(name).is_file());
    folder.join(SAVED).is_file()
        && (has_weights || has_events(folder) || newest_checkpoint(folder).is_some())
}

/// Every run and evaluation opens an event file with this ending before it writes anything else.
fn has_events(folder: &Path) -> bool {
    entries(folder).any(|file| file.extension().is_some_and(|ending| ending == "railkit"))
}

/// The folder of a run's latest checkpoint, without reading its tensors.
pub fn newest_checkpoint(run: &Path) -> Option<PathBuf> {
    let is_whole =
        |folder: &PathBuf| is_numbered(folder, "step-") && folder.join("state.json").is_file();
    entries(&run.join("checkpoints")).filter(is_whole).max()
}

/// The runs in `folder` that are folds of a cross-validation.
pub fn folds_in(folder: &Path) -> Vec<PathBuf> {
    let mut folds: Vec<_> =
        entries(folder).filter(|fold| is_numbered(fold, "fold") && is_run(fold)).collect();
    folds.sort();
    folds
}

/// The number of folds that the config in `file` speaks of.
pub fn fold_count(file: &Path) -> anyhow::Result<u16> {
    Ok(recipe::loader().load(file)?.get(&format!("{TRAIN_LOADER}.dataset.folds"))?)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_numbered(path: &Path, prefix: &str) -> bool {
    let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix));
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}

/// A message if training as `config` says would mix a run, folds, or different folds in `folder`.
pub fn other_use(folder: &Path, request: &Request, config: &Config) -> Option<String> {
    let folds = folds_in(folder);
    let held = match (&request.folds, folds.first()) {
        _ if config.get("test_only").unwrap_or(false) => return None,
        (None, Some(_)) if !is_run(folder) => "the folds of a cross-validation",
        (Some(_), _) if is_run(folder) => "a run",
        (Some(_), None) if folder.join(FOLDS).exists() && !request.force => {
            let saved = fold_count(&folder.join(FOLDS));
            saved
                .is_err()
                .then_some("a folds.yaml that no run has written (--force replaces it)")?
        }
        (Some(_), Some(fellow)) => {
            let theirs = recipe::loader().load(fellow.join(SAVED)).ok()?;
            let [count, dir] = ["folds", "dir"].map(|key| format!("{TRAIN_LOADER}.dataset.{key}"));
            let place =
                |config: &Config| config.get::<PathBuf>(&dir).ok().map(|dir| identity(&dir));
            // With `-r`, other data is the same data after a move.
            let is_same = config.get::<usize>(&count).ok() == theirs.get(&count).ok()
                && (request.resume != Resume::No || place(config) == place(&theirs));
            (!is_same).then_some("folds of other data, or another number of them")?
        }
        _ => return None,
    };
    Some(format!("{} holds {held}: choose another --output-dir", shown(folder)))
}

/// The run folder that a checkpoint, or a file of one, lies in.
pub fn run_folder_of(checkpoint: &Path) -> Option<PathBuf> {
    let here =
        |folder: &Path| if folder.as_os_str().is_empty() { ".".into() } else { folder.to_owned() };
    checkpoint.ancestors().take(4).map(here).find(|folder| is_run(folder))
}

/// The run folder whose own weights `file` holds. Other files may have been put there from anywhere.
pub fn run_that_wrote(file: &Path) -> Option<PathBuf> {
    let in_checkpoint = file.with_file_name("state.json").is_file();
    (in_checkpoint || WEIGHTS.iter().any(|name| file.ends_with(name)))
        .then(|| run_folder_of(file))?
}

/// A message if `folder` has files that are no run's, under names that a run writes.
pub fn foreign_files(folder: &Path) -> Option<String> {
    let mut names = WRITTEN.to_vec();
    names.retain(|name| folder.join(name).symlink_metadata().is_ok());
    (!names.is_empty() && !has_events(folder) && !is_run(folder)).then(|| {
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
