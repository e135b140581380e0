//! Which folder a run writes to, and what may be replaced there.

use std::path::{Path, PathBuf};

use railkit_trainer::Collective;

use super::{Request, Resume};
use crate::console::shown;
use crate::data::SPLIT_RECORD;
use crate::recipe::{SAVED, Settings};
use crate::report::REPORT;

/// Beside the folds of a cross-validation: the config that each of them starts from.
pub const FOLDS: &str = "folds.yaml";
const WEIGHTS: [&str; 2] = ["model_best.safetensors", "model_last.safetensors"];
/// The other files that a run writes.
const WRITTEN: [&str; 9] = [
    SAVED,
    SPLIT_RECORD,
    REPORT,
    "metrics.jsonl",
    "detections.json",
    "detections_test.json",
    "predictions.json",
    "predictions_test.json",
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
        && (has_weights
            || has_events(folder)
            || super::earlier::newest_checkpoint(folder).is_some())
}

/// Every run and evaluation opens an event file with this ending before it writes anything else.
fn has_events(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_some_and(|ending| ending == "railkit"))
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
