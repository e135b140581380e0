//! `railkit eval` on a classifier's results.

use std::fs;
use std::path::Path;

use railkit_vision::{Image, Size};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::{fails, succeeds};

const EVAL: [&str; 7] = ["eval", "--gt", "set", "--split", "all", "--results", "found.json"];

/// Eight aces, one jack and one king, and results that call every one of them an ace.
fn cards() -> (TempDir, Vec<Value>) {
    let (folder, mut rows) = (tempfile::tempdir().unwrap(), Vec::new());
    for (number, class) in (0..).zip(["ace"; 8].into_iter().chain(["jack", "king"])) {
        let name = format!("{class}/{number}.png");
        let path = folder.path().join("set").join(&name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        Image::filled(Size::new(8, 8), [number; 3]).unwrap().save(path).unwrap();
        rows.push(
            json!({"file_name": name, "category_id": 7, "category_name": "ace", "score": 0.6}),
        );
    }
    (folder, rows)
}

fn eval(folder: &Path, rows: &[Value], words: &[&str]) -> String {
    fs::write(folder.join("found.json"), json!(rows).to_string()).unwrap();
    succeeds(folder, &[&EVAL, words].concat())
}

fn stats(folder: &Path, rows: &[Value]) -> Value {
    serde_json::from_str::<Value>(&eval(folder, rows, &["--json"])).unwrap()["stats"].take()
}

#[test]
fn rare_classes_that_are_never_found_show_in_every_figure_but_the_accuracy() {
    let (folder, rows) = cards();
    let wanted = json!({"balanced_accuracy": 1.0 / 3.0, "accuracy": 0.8, "macro_f1": 16.0 / 18.0 / 3.0, "top5": -1.0});
    assert_eq!(stats(folder.path(), &rows), wanted);
    let table = eval(folder.path(), &rows, &["--report", "errors.html"]);
    let lines: Vec<_> =
        table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    assert!(
        lines.ends_with(
            &["ace 8 0.800 1.000 0.889", "jack 1 - 0.000 0.000", "king 1 - 0.000 0.000"]
                .map(String::from)
        ),
        "{table}"
    );
    let page = fs::read_to_string(folder.path().join("errors.html")).unwrap();
    assert!(page.contains("title=\"jack as ace: 100%\">1"));
}

#[test]
fn further_classes_count_for_top5_whether_in_top_k_or_in_rows_of_their_own() {
    let (folder, rows) = cards();
    let ranked = [("ace", 0.6), ("king", 0.3), ("jack", 0.1)];
    let ranked = ranked.map(|(name, score)| json!({"category_name": name, "score": score}));
    let (mut nested, mut flat) = (rows.clone(), Vec::new());
    for row in &mut nested {
        row["top_k"] = json!(ranked);
        for mut class in ranked.iter().rev().cloned() {
            class["file_name"] = row["file_name"].clone();
            flat.push(class);
        }
    }
    let figures = stats(folder.path(), &nested);
    assert_eq!((&figures["accuracy"], &figures["top5"]), (&json!(0.8), &json!(1.0)));
    assert_eq!(stats(folder.path(), &flat), figures);
}

#[test]
fn no_answer_and_a_class_that_the_labels_lack_are_wrong() {
    let (folder, mut rows) = cards();
    rows[1]["category_name"] = json!("joker");
    assert_eq!(stats(folder.path(), &rows[1..])["accuracy"], 0.6);
}

#[test]
fn boxes_and_unknown_ids_are_refused() {
    let (folder, rows) = cards();
    let refusal = |key: &str, value: Value| {
        let mut rows = rows.clone();
        rows[0][key] = value;
        fs::write(folder.path().join("found.json"), json!(rows).to_string()).unwrap();
        fails(folder.path(), &EVAL)
    };
    assert!(refusal("bbox", json!([0, 0, 4, 4])).contains("has boxes"));
    assert!(refusal("category_name", Value::Null).contains("`category_id` 7"));
}
