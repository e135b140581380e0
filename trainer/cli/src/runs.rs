//! Recognising the folders and files of stored runs.

use std::path::{Path, PathBuf};

/// The final config in a run folder.
pub const CONFIG: &str = "config.yaml";
/// Beside the folds of a cross-validation: the config that each of them starts from.
pub const FOLDS: &str = "folds.yaml";
pub const REPORT: &str = "report.html";
/// A detector's and a classifier's results on the test split.
pub const TEST_RESULTS: [&str; 2] = ["detections_test.json", "predictions_test.json"];
/// A run's weights, in the order in which they are looked for.
pub const WEIGHTS: [&str; 2] = ["model_best.safetensors", "model_last.safetensors"];

pub fn fold_folder(fold: usize) -> PathBuf {
    format!("fold{fold}").into()
}

/// Whether railkit has trained in `folder`.
pub fn is_run(folder: &Path) -> bool {
    let has_weights = WEIGHTS.iter().any(|name| folder.join(name).is_file());
    folder.join(CONFIG).is_file()
        && (has_weights || has_events(folder) || newest_checkpoint(folder).is_some())
}

/// Every run and evaluation opens an event file with this ending before it writes anything else.
pub fn has_events(folder: &Path) -> bool {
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

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_numbered(path: &Path, prefix: &str) -> bool {
    let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix));
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}
