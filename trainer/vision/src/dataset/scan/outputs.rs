//! Runs, predictions and caches that programs leave in a data folder.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::dataset::Split;
use crate::dataset::files::{self, has_extension, name_of, parent_of, stem_of};

/// The hidden file in which `railkit predict` lists the labels that it wrote into a folder.
pub const PREDICTIONS_LEDGER: &str = ".railkit-predict";
/// The COCO file among them.
pub const PREDICTIONS_COCO: &str = "predictions.coco.json";

/// The images in and below `dir`, sorted, but for those that a program wrote.
pub fn data_images(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(files::images_among(files::files_below(dir, |folder| !is_output(folder))?))
}

/// Whether a program wrote the folder as its output or its cache, so that it holds no data.
pub fn is_output(dir: &Path) -> bool {
    const MARKS: [&[&str]; 5] = [
        &["metrics.jsonl"],
        &["config.yaml", "logs"],
        &["args.yaml", "weights"],
        &["opt.yaml", "weights"],
        &["pyvenv.cfg"],
    ];
    const ULTRALYTICS_RUNS: [&str; 5] = ["detect", "segment", "classify", "pose", "obb"];
    let name = name_of(dir);
    let names = || dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_predictions = || {
        let start = files::start_of(&dir.join("detections.json"), 4096);
        let start = String::from_utf8_lossy(&start);
        let is_labels = |file: PathBuf| {
            let is_predicted = stem_of(&file) == "detections" || file.ends_with(PREDICTIONS_COCO);
            has_extension(&file, &["json", "xml", "txt", "csv"]) && !is_predicted
        };
        let is_own = start.contains("\"category_name\"") || start.split_whitespace().eq(["[", "]"]);
        (is_own || start.trim() == "[]") && !names().any(is_labels)
    };
    let is_batch = |file: PathBuf| {
        let stem = stem_of(&file);
        stem.starts_with('.')
            || stem.split_once('_').is_some_and(|(split, _)| Split::named_by(split).is_some())
    };
    MARKS.iter().any(|marks| marks.iter().all(|mark| dir.join(mark).exists()))
        || ["__pycache__", "node_modules", "wandb"].contains(&name.as_str())
        || (name_of(parent_of(dir)) == "runs" && ULTRALYTICS_RUNS.contains(&name.as_str()))
        // YOLOv5 writes `runs/val/exp2`.
        || (name_of(parent_of(parent_of(dir))) == "runs"
            && name.trim_end_matches(|c: char| c.is_ascii_digit()) == "exp")
        || (name.starts_with("preview") && names().all(is_batch))
        || is_predictions()
}
