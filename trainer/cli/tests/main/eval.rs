//! `railkit eval`: how results are joined to labels.

use std::fs;
use std::path::Path;

use railkit_vision::{Image, Size};
use serde_json::{Value, json};

use crate::binary::{fails, succeeds};

const CLASSES: [&str; 3] = ["bolt", "nut", "washer"];

/// Writes labels with one box in each image, and returns perfect results with ids and names.
fn labels(folder: &Path, file: &str, names: &[&str], top: usize) -> Vec<Value> {
    let (mut images, mut rows) = (Vec::new(), Vec::new());
    for (number, name) in names.iter().enumerate() {
        let path = folder.join("set").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        Image::filled(Size::new(200, 100), [(top + number) as u8; 3]).unwrap().save(path).unwrap();
        images.push(json!({"id": number + 1, "file_name": name, "width": 200, "height": 100}));
        rows.push(json!({
            "image_id": number + 1, "file_name": name, "bbox": [20 + 20 * number, top, 10, 10],
            "category_id": number % 3 + 1, "category_name": CLASSES[number % 3], "score": 0.9,
        }));
    }
    let categories: Vec<_> =
        (1..).zip(CLASSES).map(|(id, name)| json!({"id": id, "name": name})).collect();
    let labels = json!({"images": images, "annotations": rows, "categories": categories});
    fs::write(folder.join("set").join(file), labels.to_string()).unwrap();
    rows
}

fn six_images(folder: &Path) -> Vec<Value> {
    labels(folder, "labels.json", &["a.png", "b.png", "c.png", "d.png", "e.png", "f.png"], 30)
}

fn changed(rows: &[Value], change: impl Fn(&mut Value)) -> Vec<Value> {
    let mut rows = rows.to_vec();
    rows.iter_mut().for_each(change);
    rows
}

fn without_names(rows: &[Value]) -> Vec<Value> {
    changed(rows, |row| row.as_object_mut().unwrap().retain(|key, _| !key.ends_with("name")))
}

fn add(number: &mut Value, step: i64) {
    *number = json!(number.as_i64().unwrap() + step);
}

fn command<'a>(folder: &Path, rows: &[Value], words: &[&'a str]) -> Vec<&'a str> {
    fs::write(folder.join("found.json"), json!(rows).to_string()).unwrap();
    [&["eval", "--results", "found.json", "--json", "--gt"], words].concat()
}

/// The AP in hundredths, and the number of images that were scored.
fn score(folder: &Path, rows: &[Value], words: &[&str]) -> (f64, u64) {
    let scores: Value =
        serde_json::from_str(&succeeds(folder, &command(folder, rows, words))).unwrap();
    ((scores["stats"]["AP"].as_f64().unwrap() * 100.0).round(), scores["images"].as_u64().unwrap())
}

fn assert_refused(folder: &Path, rows: &[Value], words: &[&str], cause: &str) {
    let message = fails(folder, &command(folder, rows, words));
    assert!(message.contains(cause), "{message}");
}

const FILE: &str = "set/labels.json";

#[test]
fn names_go_before_ids() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, rows) = (folder.path(), six_images(folder.path()));
    let renumbered = changed(&rows, |row| {
        add(&mut row["image_id"], 1);
        add(&mut row["category_id"], -1);
        row["file_name"] = json!(format!("C:\\shots\\{}", row["file_name"].as_str().unwrap()));
        row["category_name"] =
            json!(format!(" {}", row["category_name"].as_str().unwrap().to_uppercase()));
    });
    assert_eq!(score(folder, &renumbered, &[FILE]), (100.0, 6));
    let stems = changed(&rows, |row| {
        row["image_id"] = json!(row["file_name"].take().as_str().unwrap()[..1])
    });
    assert_eq!(score(folder, &stems, &[FILE]), (100.0, 6));

    let mut foreign = rows.clone();
    foreign[0]["file_name"] = json!("z.png");
    assert_refused(folder, &foreign, &[FILE], "z.png");
    assert_eq!(score(folder, &foreign, &[FILE, "--by-image-id"]).0, 100.0);
}

#[test]
fn a_class_that_the_labels_lack_has_no_boxes_unless_it_may_be_renamed() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut rows) = (folder.path(), six_images(folder.path()));
    let renamed = changed(&rows, |row| {
        if row["category_id"] == 2 {
            row["category_name"] = json!("Mutter");
        }
    });
    assert_refused(folder, &renamed, &[FILE], "\"Mutter\"");
    assert_eq!(score(folder, &renamed, &[FILE, "--class-ids", "labels"]).0, 100.0);
    rows.push(renamed[1].clone());
    assert_eq!(score(folder, &rows, &[FILE]).0, 100.0);
}

#[test]
fn results_that_count_classes_otherwise_are_refused_with_the_flag_that_reads_them() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, rows) = (folder.path(), without_names(&six_images(folder.path())));
    let from_zero = changed(&rows, |row| add(&mut row["category_id"], -1));
    assert_refused(folder, &from_zero, &[FILE], "--class-ids index");
    assert_eq!(score(folder, &from_zero, &[FILE, "--class-ids", "index"]).0, 100.0);
    // Without the first class every id is one of the labels', and only the boxes tell.
    let mut hidden = [&from_zero[..], &from_zero[..]].concat();
    hidden.retain(|row| row["category_id"] != 0);
    assert_refused(folder, &hidden, &[FILE], "--class-ids index");
    assert_eq!(score(folder, &hidden, &[FILE, "--class-ids", "labels"]).0, 0.0);
}

#[test]
fn boxes_as_corners_or_with_nan_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, rows) = (folder.path(), six_images(folder.path()));
    let corners = changed(&rows, |row| {
        for axis in 0..2 {
            let start = row["bbox"][axis].as_i64().unwrap();
            add(&mut row["bbox"][axis + 2], start);
        }
    });
    assert_refused(folder, &corners, &[FILE], "corners");
    assert_refused(folder, &changed(&rows, |row| row["score"] = json!("NaN")), &[FILE], "has NaN");
}

#[test]
fn namesakes_are_told_apart_by_their_folders() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut rows = labels(folder, "labels.json", &["day1/a.png", "day2/a.png", "day2/b.png"], 30);
    assert_eq!(score(folder, &changed(&rows, |row| row["image_id"] = json!(1)), &[FILE]).0, 100.0);
    rows[2]["file_name"] = json!("day1/b.png");
    assert_refused(folder, &rows, &[FILE], "no such image");
    rows[0]["file_name"] = json!("a.png");
    assert_refused(folder, &rows, &[FILE], "may be");
}

#[test]
fn the_split_is_the_one_that_the_results_belong_to() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let train = labels(folder, "train.json", &["train/a.png"], 10);
    let val = labels(folder, "val.json", &["val/a.png", "val/b.png"], 30);
    let test = labels(folder, "test.json", &["test/a.png", "test/b.png", "test/c.png"], 50);
    let all = [&train[..], &val, &test].concat();
    for (rows, images) in [(&train, 1), (&val, 2), (&test, 3), (&all, 6), (&without_names(&val), 2)]
    {
        assert_eq!(score(folder, rows, &["set"]), (100.0, images));
    }
    assert_eq!(score(folder, &all, &["set", "--split", "val"]), (100.0, 2));
    assert_eq!(score(folder, &val, &["set/val.json", "--split", "val"]), (100.0, 2));
    assert_refused(folder, &test, &["set/val.json"], "no such image");
    assert_refused(folder, &test, &["set", "--split", "val"], "other splits");
    assert_refused(folder, &without_names(&val), &["set", "--split", "all"], "`file_name`");
    let bare = changed(&val[1..], |row| row["file_name"] = json!("b.png"));
    assert_refused(folder, &bare, &["set"], "--split");
}

#[test]
fn the_report_holds_no_path_and_replaces_only_its_own_file() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut rows) = (folder.path(), six_images(folder.path()));
    rows[0]["bbox"][1] = json!(80);
    let labels = folder.join(FILE);
    let words = [labels.to_str().unwrap(), "--report", "pages/errors.html"];
    for _ in 0..2 {
        let scores = succeeds(folder, &command(folder, &rows, &words));
        let lost = &serde_json::from_str::<Value>(&scores).unwrap()["AP50_lost"];
        assert!(lost["background"].as_f64() > Some(0.0) && lost["class"] == 0.0, "{lost}");
    }
    let file = folder.join("pages/errors.html");
    let page = fs::read_to_string(&file).unwrap();
    assert!(page.contains(">a.png</button><td class=words><i>no label</i>"));
    assert!(!page.contains(folder.file_name().unwrap().to_str().unwrap()));

    fs::write(&file, "mine").unwrap();
    assert_refused(folder, &rows, &words, "--force");
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
    score(folder, &rows, &[&words[..], &["--force"]].concat());
    assert_eq!(fs::read_to_string(&file).unwrap(), page);
}

#[test]
fn a_row_without_a_box_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut rows) = (folder.path(), six_images(folder.path()));
    rows[4].as_object_mut().unwrap().remove("bbox");
    assert_refused(folder, &rows, &[FILE], "result [4] has no `bbox`");
}
