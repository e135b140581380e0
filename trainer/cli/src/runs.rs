//! Recognising the folders and files of stored runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The final config in a run folder.
pub const CONFIG: &str = "config.yaml";
/// Beside the folds of a cross-validation: the config that each of them starts from.
pub const FOLDS: &str = "folds.yaml";
pub const REPORT: &str = "report.html";
pub const METRICS: &str = "metrics.jsonl";
/// A detector's and a classifier's results on the validation split.
pub const RESULTS: [&str; 2] = ["detections.json", "predictions.json"];
/// The same for the test split.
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
    numbered(&run.join("checkpoints"), "step-").rfind(|folder| folder.join("state.json").is_file())
}

/// The runs in `folder` that are folds of a cross-validation.
pub fn folds_in(folder: &Path) -> Vec<PathBuf> {
    numbered(folder, "fold").filter(|fold| is_run(fold)).collect()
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

/// The entries of `folder` whose name is `prefix` and a number, in the order of those numbers.
fn numbered(folder: &Path, prefix: &str) -> impl DoubleEndedIterator<Item = PathBuf> + use<> {
    let with_number = |path: PathBuf| {
        let number: u64 = path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()?;
        Some((number, path))
    };
    BTreeSet::from_iter(entries(folder).filter_map(with_number)).into_iter().map(|(_, path)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eleventh_fold_comes_after_the_third() {
        let folder = tempfile::tempdir().unwrap();
        let folds = [2, 10].map(|fold| folder.path().join(fold_folder(fold)));
        for fold in &folds {
            std::fs::create_dir(fold).unwrap();
            [CONFIG, WEIGHTS[0]]
                .iter()
                .for_each(|name| std::fs::write(fold.join(name), "").unwrap());
        }
        assert_eq!(folds_in(folder.path()), folds);
    }
}
