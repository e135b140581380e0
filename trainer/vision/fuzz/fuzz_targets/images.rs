//! Any bytes as an image file.

#![no_main]

use std::sync::LazyLock;

use railkit_vision::Dataset;
use railkit_vision::dataset::{Depth, Record};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join("image");
    std::fs::write(&path, bytes).unwrap();
    let mut dataset = Dataset::new("one", Vec::new(), vec![Record::new(0, path)]).unwrap();
    dataset.inspect_images(Depth::Headers, 1 << 16);
    for record in dataset.records() {
        if let Ok(image) = record.image() {
            assert_eq!(Some(image.size()), record.image_size());
        }
    }
});
