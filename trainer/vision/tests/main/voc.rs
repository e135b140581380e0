//! Pascal VOC labels.

use railkit_vision::dataset::{ProblemKind::*, Voc};

use crate::folder::{Folder, boxes, problems};

pub fn xml(file_name: &str, class: &str, xmin: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<annotation><filename>{file_name}</filename>\n\
         <size><width>40</width><height>20</height></size>\n\
         <object><name>{class}</name><difficult>1</difficult>\n\
         <part><name>hand</name><bndbox><xmin>0</xmin></bndbox></part>\n\
         <bndbox><xmin>{xmin}</xmin><ymin>2</ymin><xmax>30</xmax><ymax>12</ymax></bndbox></object>\n\
         </annotation>"
    )
}

#[test]
fn labels_as_people_save_them() {
    let folder = Folder::new();
    folder.images(&[
        "JPEGImages/a b.JPG",
        "JPEGImages/renamed.jpg",
        "JPEGImages/other.png",
        "JPEGImages/spare.jpg",
    ]);
    folder
        .write("Annotations/a b.XML", format!("\u{feff}\r\n{}", xml("a b.jpg", " dog ", " 10.5 ")));
    folder.write("Annotations/renamed.xml", xml("other.png", "cafe\u{301}", "1e1"));
    folder.write(
        "Annotations/x.xml",
        xml("D:\\pics\\other.png", "café", "10").replace("bndbox", "BndBox"),
    );
    folder.write("Annotations/._x.xml", [0, 5, 22, 7]);
    folder.write("JPEGImages/.DS_Store", [0]);
    let dataset = Voc::new(folder.path("")).open().unwrap();
    let plain = [("café", [10.0, 2.0, 20.0, 10.0])];
    assert_eq!(boxes(&dataset), [[("dog", [10.5, 2.0, 19.5, 10.0])], plain, plain]);
    let images: Vec<_> = dataset.records().iter().map(|r| r.path.file_name().unwrap()).collect();
    assert_eq!(images, ["a b.JPG", "renamed.jpg", "other.png"]);
    assert!(dataset.records()[0].annotations[0].difficult);
    assert_eq!(
        problems(&dataset),
        [("renamed.xml".into(), WrongName), ("spare.jpg".into(), Unlabelled)]
    );
}

#[test]
fn lists_give_names_or_pairs_of_paths() {
    let folder = Folder::new();
    folder.images(&["JPEGImages/a b.jpg"]);
    folder.write("Annotations/a b.xml", xml("a b.jpg", "dog", "10"));
    let mut voc = Voc::new(folder.path(""));
    voc.label_file = Some(folder.write("labels.txt", "\u{feff}cat\r\n\r\ndog\r\n"));
    for list in ["\u{feff}a b\r\n\r\n", "a b.jpg", "JPEGImages\\a b.jpg Annotations\\a b.xml\n"] {
        voc.list = Some(folder.write("list.txt", list));
        let dataset = voc.open().unwrap();
        assert_eq!(problems(&dataset), [], "{list}");
        assert_eq!((dataset.len(), dataset.records()[0].annotations[0].class), (1, 1));
    }
    voc.classes = Some(vec!["cat".into()]);
    assert_eq!(problems(&voc.open().unwrap()), [("a b.xml".into(), UnusedLabel)]);
}

#[test]
fn a_bad_file_is_named_with_its_line_and_cause() {
    for (text, cause) in [
        (xml("a.jpg", "dog", "10,5"), "line 4: <xmin> \"10,5\" has a comma"),
        (xml("a.jpg", "dog", "NaN"), "not a number"),
        (xml("a.jpg", "", "1"), "no <name>"),
        (xml("a.jpg", "dog", "1")[..90].into(), "bad XML"),
        (String::new(), "bad XML"),
        ("<a>".repeat(100_000), "bad XML"),
    ] {
        let folder = Folder::new();
        folder.write("a.xml", text);
        let problems = Voc::new(folder.path("")).open().unwrap().problems();
        assert_eq!(problems[0].kind, BadLabels);
        assert!(
            problems[0].path.ends_with("a.xml") && problems[0].detail.contains(cause),
            "{problems:?}"
        );
    }
}
