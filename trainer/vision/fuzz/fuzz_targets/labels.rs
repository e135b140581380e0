//! Any bytes as each kind of label file.

#![no_main]

use std::sync::LazyLock;

use railkit_vision::dataset::{Coco, LabelFormat, Layout, Split, Voc, Yolo};
use railkit_vision::eval::Results;
use railkit_vision::{Image, Size};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    Image::filled(Size::new(8, 4), [0; 3]).unwrap().save(folder.path().join("a.png")).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dir = FOLDER.path();
    for name in ["a.xml", "a.txt", "a.json", "a.csv", "train.txt", "obj.data"] {
        std::fs::write(dir.join(name), bytes).unwrap();
    }
    let _ = Yolo::from_data_yaml(&dir.join("a.txt"));
    let _ = Results::read(&dir.join("a.json"));
    let yolo = Yolo::new(vec![dir.into()], vec!["cat".into(), "dog".into()]);
    let opened = [Coco::new(dir.join("a.txt")).open(), Voc::new(dir).open(), yolo.open()];
    let formats = LabelFormat::ALL.into_iter().map(Some).chain([None]);
    let detected = formats.map(|format| Layout::detect_as(dir, format)?.open(Split::Train));
    for dataset in opened.into_iter().chain(detected).flatten() {
        dataset.problems();
        let objects = dataset.records().iter().flat_map(|r| r.target(Size::new(8, 4)).objects);
        for object in objects {
            assert!(object.bbox.area() > 0.0 && object.bbox.area() <= 32.0);
        }
    }
});
