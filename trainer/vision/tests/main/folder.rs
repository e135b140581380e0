//! Scratch data folders.

use std::path::PathBuf;

use railkit_vision::dataset::{Depth, ProblemKind};
use railkit_vision::{Dataset, Image, MAX_PIXELS, Size};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes JPEG files of 40x20 pixels.
    pub fn images(&self, names: &[&str]) {
        let jpeg = Image::filled(Size::new(40, 20), [90; 3]).unwrap().to_jpeg().unwrap();
        for name in names {
            self.write(name, &jpeg);
        }
    }
}

/// Each box's class name and `[x, y, width, height]`, image by image.
pub fn boxes(dataset: &Dataset) -> Vec<Vec<(&str, [f64; 4])>> {
    let name = |class: usize| dataset.categories()[class].name.as_str();
    let records = dataset.records().iter();
    records.map(|r| r.annotations.iter().map(|a| (name(a.class), a.bbox)).collect()).collect()
}

/// The file's name and the kind of each problem that a full check finds.
pub fn problems(dataset: &Dataset) -> Vec<(String, ProblemKind)> {
    let mut dataset = dataset.clone();
    dataset.inspect_images(Depth::Pixels, MAX_PIXELS);
    let problems = dataset.problems().into_iter();
    problems.map(|p| (p.path.file_name().unwrap().to_string_lossy().into(), p.kind)).collect()
}
