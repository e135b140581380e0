//! A run folder of format version 1, which every later version must open, resume and predict from.
//!
//! It was made by `railkit train` with the `config.yaml` inside it. Never make it anew: add a
//! folder for each new format instead.

use std::fs;
use std::path::Path;

use railkit_vision::dataset::Shapes;

use crate::binary::succeeds;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn a_run_of_format_1_predicts_and_resumes() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/run-v1"), &here.join("run"));
    let mut pictures = Shapes::default();
    pictures.images = 1;
    pictures.write(here, "pictures").unwrap();
    succeeds(here, &["predict", "run", "pictures", "--output-dir", "found", "--threshold", "0"]);
    let found = fs::read_to_string(here.join("found/detections.json")).unwrap();
    assert!(
        ["ellipse", "rectangle", "triangle"].iter().any(|name| found.contains(name)),
        "{found}"
    );

    succeeds(here, &["train", "--output-dir", "run", "-r", "--epochs", "2", "-d", "cpu"]);
    let log = fs::read_to_string(here.join("run/logs/rank0.log")).unwrap();
    assert!(log.contains("resuming after step 2 of 4"), "{log}");
}
