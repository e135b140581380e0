//! `railkit compare`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::binary::{fails, succeeds};
use crate::project::Project;
use crate::stored_run::fixtures;

fn compare(folder: &Path, runs: &[&str]) -> Value {
    serde_json::from_str(&succeeds(folder, &[&["compare", "--json"], runs].concat())).unwrap()
}

/// The words of the line of `table` that starts with `name`.
fn cells<'a>(table: &'a str, name: &str) -> Vec<&'a str> {
    let line = table.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("  "));
    line.unwrap_or_else(|| panic!("no {name} in {table}")).split_whitespace().collect()
}

#[test]
fn it_shows_what_differs_and_says_when_the_images_do() {
    let project = Project::new();
    for (set, val) in [("d", 9..13), ("other", 11..16), ("relabelled", 9..13)] {
        project.write(set, "train", 1..9);
        project.write(set, "val", val);
    }
    project.edit("relabelled/val.json", |file| file["annotations"][0]["bbox"][2] = json!(5));
    project.train("-c tiny.yml --data d --output-dir a");
    project.train("-c tiny.yml --data d --output-dir b -u optimizer.lr=0.02");
    project.train("-c tiny.yml --data other --output-dir c");
    project.train("--test-only -t a --data relabelled --output-dir again");
    let here = &project.path("");

    let same = compare(here, &["a", "b", "./a"]);
    assert_eq!((&same["same_images"], &same["warnings"]), (&json!(true), &json!([])));
    assert_eq!(Vec::from_iter(same["settings"].as_object().unwrap().keys()), ["optimizer.lr"]);
    assert_eq!(same["runs"][1]["best"], project.json("b/summary.json")["best"]);
    let table = succeeds(here, &["compare", "a", "b"]);
    assert_eq!(cells(&table, "optimizer.lr")[1], "0.02");
    assert_eq!(cells(&table, "ending"), ["completed"; 2]);

    let different = compare(here, &["a", "c", "again", "--output", "runs.html"]);
    let warnings = json!([
        "a and c were scored on different val images: 4 and 5 images, with 2 in common",
        "a and again were scored on the same val images, but on different labels",
    ]);
    assert_eq!((&different["same_images"], &different["warnings"]), (&json!(false), &warnings));
    let page = fs::read_to_string(project.path("runs.html")).unwrap();
    assert!(page.contains("with 2 in common") && page.contains("<td>val AP/"));
    let machine = project.path("").canonicalize().unwrap();
    assert!(!page.contains(machine.file_name().unwrap().to_str().unwrap()));
}

#[test]
fn a_run_of_the_first_release_is_read_from_its_files() {
    let folder = fixtures();
    let folder = folder.path();
    let compared = compare(folder, &["run-v1", "held-out-v1"]);
    let run = &compared["runs"][0];
    let best = json!({"metric": "AP", "value": 0.29244905442925245, "step": 640, "epoch": 19});
    assert_eq!((&run["best"], &run["epochs"], &run["ending"]), (&best, &json!(20), &Value::Null));
    assert!(run["seconds"].as_f64() > Some(0.0) && compared["same_images"].is_null());
    assert!(compared["warnings"][0].as_str().unwrap().contains("run-v1 has no record"));
    assert_eq!(cells(&succeeds(folder, &["compare", "run-v1"]), "val AP"), ["0.292"]);
    assert!(!folder.join("run-v1/summary.json").exists());
}

#[cfg(unix)]
#[test]
fn names_stay_text_and_other_files_stay_as_they_are() {
    let folder = fixtures();
    let (folder, name) = (folder.path(), "<img src=x>\u{1b}[1m");
    fs::rename(folder.join("run-v1"), folder.join(name)).unwrap();
    for _ in 0..2 {
        let table = succeeds(folder, &["compare", name, "held-out-v1", "--output", "runs.html"]);
        assert!(table.contains("<img src=x>") && !table.contains('\u{1b}'));
    }
    let page = fs::read_to_string(folder.join("runs.html")).unwrap();
    assert!(page.contains("&#60;img src=x&#62;") && !page.contains("<img"));

    assert!(fails(folder, &["compare", name, "--output", "shapes.json"]).contains("--force"));
    assert!(fails(folder, &["compare", name, "."]).contains("holds no run"));
    assert!(fails(folder, &["compare", name, "shapes.png"]).contains("is no folder"));
}
