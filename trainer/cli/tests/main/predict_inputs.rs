//! What `railkit predict` takes: globs, lists and videos, and the flags that choose among its answers.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::binary::{fails, railkit, succeeds};
use crate::predict::{place, predict};
use crate::project::Project;
use crate::stored_run::{fixtures, rows};

fn values(rows: &[Value], key: &str) -> BTreeSet<String> {
    rows.iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn globs_and_lists_name_their_files_and_never_the_drawn_ones() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["day1/a.png", "day2/deep/b.png", "day2/c.jpg", "odd[1].png"]);
    fs::write(folder.join("day1/notes.md"), "no image").unwrap();
    let names = |input: &str| {
        Vec::from_iter(values(&predict(folder, &["run-v1", input, "--threshold=0.1"]), "file_name"))
    };
    assert_eq!(names("day*/**/*.png"), ["day1/a.png", "day2/deep/b.png"]);
    assert_eq!(names("day1/*"), ["a.png"]);
    assert_eq!(names("odd[1].png"), ["odd[1].png"]);
    assert_eq!(names("**/a.png"), ["day1/a.png"], "found has drawn copies of that name");

    let list = "\u{feff}# today's\r\n\"deep\\b.png\"\r\n\r\nday1/a.png \r\n";
    fs::write(folder.join("day2/list.txt"), list).unwrap();
    assert_eq!(names("day2/list.txt"), ["a.png", "b.png"]);
    for (input, cause) in [("night*", "matches"), ("found/a.png", "drew"), ("day[", "valid glob")] {
        let message = fails(folder, &["predict", "run-v1", input, "--output-dir", "other"]);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn flags_choose_classes_and_cap_and_thin_out_the_boxes() {
    let folder = fixtures();
    let folder = folder.path();
    let with = |flags: &[&str]| {
        predict(folder, &[&["run-v1", "shapes.png", "--threshold=0"], flags].concat())
    };
    let all = with(&[]);
    assert!(values(&all, "category_name").len() > 1);
    assert_eq!(with(&["--max-detections", "3"]), all[..3]);

    let class = all[0]["category_name"].as_str().unwrap();
    let of_class = Vec::from_iter(all.iter().filter(|row| row["category_name"] == class).cloned());
    assert_eq!(with(&["--classes", &class.to_uppercase()]), of_class);

    let bbox = |row: &Value| {
        railkit_vision::BBox::from_xywh(serde_json::from_value(row["bbox"].clone()).unwrap())
    };
    let overlaps = |rows: &[Value]| {
        (0..rows.len()).any(|at| rows[..at].iter().any(|row| bbox(row).iou(bbox(&rows[at])) > 0.31))
    };
    let thinned = with(&["--nms", "0.3"]);
    assert!(overlaps(&all) && !overlaps(&thinned) && thinned[0] == all[0]);

    for (flags, cause) in
        [(["--classes", "zebra"], class), (["--top-k", "2"], "not for a detector")]
    {
        let words =
            [&["predict", "run-v1", "shapes.png", "--output-dir", "found"], &flags[..]].concat();
        assert!(fails(folder, &words).contains(cause));
    }
}

#[test]
fn a_classifier_ranks_its_classes_and_sorts_images_into_folders() {
    let project = Project::new();
    project.write("shapes", "train", 1..19);
    for number in 1..19 {
        let class = project.path(&format!("set/{}", ["ant", "bee", "cow"][number % 3]));
        fs::create_dir_all(&class).unwrap();
        let name = format!("{number:06}.png");
        fs::copy(project.path("shapes/train").join(&name), class.join(name)).unwrap();
    }
    project.train("-c classifier_small --data set --epochs 1 --output-dir run");
    let folder = &project.path("");
    let found = predict(folder, &["run", "shapes/train", "--top-k", "2", "--save-crops"]);
    assert_eq!(found.len(), 18);
    for row in &found {
        let [first, second] = &row["top_k"].as_array().unwrap()[..] else { panic!("{row}") };
        assert_eq!(
            (&first["category_name"], &first["score"]),
            (&row["category_name"], &row["score"])
        );
        assert!(second["score"].as_f64() <= first["score"].as_f64());
        let [class, name] = ["category_name", "file_name"].map(|key| row[key].as_str().unwrap());
        assert!(project.path(&format!("found/crops/{class}/{name}")).is_file());
    }
    let all = predict(folder, &["run", "shapes/train/000001.png"]);
    let scores = all[0]["top_k"].as_array().unwrap().iter().map(|it| it["score"].as_f64().unwrap());
    assert!((scores.sum::<f64>() - 1.0).abs() < 1e-5);
}

#[test]
fn a_video_without_ffmpeg_is_refused_before_anything_is_written() {
    let folder = fixtures();
    let folder = folder.path();
    fs::write(folder.join("clip.MOV"), "frames").unwrap();
    let words = ["predict", "run-v1", "shapes.png", "clip.MOV", "--output-dir", "found"];
    let output = railkit(folder, &words).env("PATH", folder).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains("clip.MOV") && message.contains("program ffmpeg"), "{message}");
    assert!(output.status.code() == Some(1) && !folder.join("found").exists());
    // A folder's videos are not asked for.
    succeeds(folder, &["predict", "run-v1", ".", "--output-dir", "found", "--threshold=0.1"]);
    assert!(
        !values(&rows(&folder.join("found/detections.json")), "file_name").contains("clip.MOV")
    );
}
