//! YOLO labels.

use railkit_vision::Dataset;
use railkit_vision::dataset::{Layout, ProblemKind::*, Split};

use crate::folder::{Folder, boxes, problems};

fn open(folder: &Folder, yaml: &str) -> railkit_vision::Result<Dataset> {
    Layout::detect(&folder.write("data.yaml", yaml))?.open(Split::Train)
}

#[test]
fn boxes_polygons_and_background() {
    let folder = Folder::new();
    folder.images(&[
        "images/train/a.1.jpg",
        "images/train/b.JPG",
        "images/train/c.jpg",
        "images/train/d.jpg",
    ]);
    folder.write(
        "labels/train/a.1.txt",
        "\u{feff}1 0.5 0.5 0.25 0.5\r\n\r\n0.0\t.25 .25 5e-1 0.5 \r\n",
    );
    folder.write("labels/train/b.TXT", "0 0.25 0.5 0.75 0.5 0.5 1");
    folder.write("labels/train/c.txt", "");
    folder.write("labels/train/orphan.txt", "");
    folder.write("list.txt", "./images/train/a.1.jpg\r\n/home/me/set/images/train/b.JPG\nimages\\train\\c.jpg\nimages/train/d.jpg");
    let wanted = [
        vec![("7", [15.0, 5.0, 10.0, 10.0]), ("no", [0.0, 0.0, 20.0, 10.0])],
        vec![("no", [10.0, 10.0, 20.0, 10.0])],
        vec![],
        vec![],
    ];
    for yaml in [
        "train: images/train\nval:\nnames: [no, 7]",
        "\u{feff}path: ../datasets/mine\r\ntrain: [images\\train]\r\nnames:\r\n  1: 7\r\n  0: no\r\n",
        "train: ../images/train\nnc: 2\nnames: ['no', '7']\nroboflow: {version: 1}",
        "train: list.txt\nnames: {'0': 'no', '1': '7'}",
    ] {
        assert_eq!(boxes(&open(&folder, yaml).unwrap()), wanted, "{yaml}");
    }
    let dataset = open(&folder, "train: images/train\nnc: 2").unwrap();
    assert_eq!(dataset.categories()[0].id, 0);
    assert_eq!(
        problems(&dataset),
        [("d.jpg".into(), Unlabelled), ("orphan.txt".into(), UnusedLabel)]
    );
}

#[test]
fn a_stray_number_does_not_make_a_million_classes() {
    let folder = Folder::new();
    folder.images(&["images/a.jpg", "images/b.jpg"]);
    folder.write("labels/a.txt", "2 0.5 0.5 0.2 0.2");
    folder.write("labels/b.txt", "938515 0.5 0.5 0.2 0.2");
    let dataset = Layout::detect(&folder.path("")).unwrap().open(Split::Train).unwrap();
    assert_eq!(dataset.categories().len(), 3);
    assert_eq!(problems(&dataset), [("b.txt".into(), BadLabels)]);
}

#[test]
fn bad_lines_and_settings_are_named() {
    let folder = Folder::new();
    folder.images(&["images/a.jpg"]);
    for (line, cause) in [
        ("0 0,5 0,5 0,2 0,2", "comma"),
        ("2 0.5 0.5 0.2 0.2", "class 2 is not among the 2 names"),
        ("0 20 10 5 5", "divide pixels"),
        ("0 0.5 0.5 0.2", "has 4 numbers"),
        ("cat 0.5 0.5 0.2 0.2", "not a number"),
    ] {
        folder.write("labels/a.txt", format!("\n{line}"));
        let message = open(&folder, "train: images\nnc: 2").unwrap().problems()[0].to_string();
        assert!(message.contains("a.txt: line 2") && message.contains(cause), "{message}");
    }
    for (yaml, cause) in [
        ("train: images\nnc: 324124", "at most 100000"),
        ("train: images\nnc: 3\nnames: [a]", "`nc` is 3"),
        ("train: images\nnames: {0: a, 2: b}", "index 1 is missing"),
        ("train: elsewhere\nnc: 1", "does not exist"),
        ("train: images\nnc: 99999999999", "at most"),
    ] {
        let message = open(&folder, yaml).unwrap_err().to_string();
        assert!(message.contains("data.yaml") && message.contains(cause), "{message}");
    }
}
