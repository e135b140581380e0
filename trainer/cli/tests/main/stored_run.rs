//! A run folder of format version 1, which every later railkit must open, resume and predict from.
//!
//! Never regenerate `fixtures/run-v1`; a new format version gets a fixture of its own. It is a finished run of its
//! `config.yaml` without its last checkpoint. `fixtures/shapes.json` is what it then predicted on `shapes.png`.

use std::fs;
use std::path::Path;

use railkit_checkpoint::Weights;
use serde_json::Value;
use tempfile::TempDir;

use crate::binary::succeeds;

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// A folder with `run-v1`, `shapes.png` and `shapes.json`.
pub fn fixtures() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"), folder.path());
    folder
}

pub fn rows(file: &Path) -> Vec<Value> {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn it_predicts_what_it_did_when_it_was_written() {
    let folder = fixtures();
    let folder = folder.path();
    assert!(
        succeeds(folder, &["ckpt", "inspect", "--verify", "run-v1/model_best.safetensors"])
            .contains("railkit format 1")
    );
    succeeds(
        folder,
        &["predict", "run-v1", "shapes.png", "--output-dir", "found", "--threshold", "0"],
    );
    let (found, expected) =
        (rows(&folder.join("found/detections.json")), rows(&folder.join("shapes.json")));
    assert!(!expected.is_empty());
    for expected in &expected {
        let near = |ours: &Value, theirs: &Value, within| {
            (ours.as_f64().unwrap() - theirs.as_f64().unwrap()).abs() < within
        };
        let is_same = |row: &Value| {
            ["file_name", "category_id", "category_name"]
                .iter()
                .all(|key| row[key] == expected[key])
                && near(&row["score"], &expected["score"], 1e-3)
                && (0..4).all(|side| near(&row["bbox"][side], &expected["bbox"][side], 0.05))
        };
        assert!(found.iter().any(is_same), "{expected}");
    }
}

#[test]
fn it_resumes_to_the_end_that_it_first_reached() {
    let folder = fixtures();
    let run = folder.path().join("run-v1");
    let steps = || -> Vec<_> {
        let text = fs::read_to_string(run.join("metrics.jsonl")).unwrap();
        text.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .map(|row| (row["step"].clone(), row["split"].clone()))
            .collect()
    };
    let last = run.join("model_last.safetensors");
    let (first_steps, first_end) = (steps(), Weights::load(&last).unwrap());
    fs::remove_file(&last).unwrap();
    succeeds(folder.path(), &["train", "--output-dir", "run-v1", "-r", "-d", "cpu"]);

    assert_eq!(steps(), first_steps);
    let log = fs::read_to_string(run.join("logs/rank0.log")).unwrap();
    assert!(log.contains("step-00000608") && !log.contains("changed config"), "{log}");
    // Other processors round differently, and later versions may augment differently; the last rates are small.
    for (name, tensor) in
        Weights::load(&last).unwrap().tensors.iter().filter(|(name, _)| name.ends_with("weight"))
    {
        let (ours, theirs) = (tensor.to_f32().unwrap(), first_end.tensors[name].to_f32().unwrap());
        assert!(
            ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 5e-3),
            "{name}"
        );
    }
}
