//! Any bytes as one label file of an otherwise sound data folder.
//!
//! The variable `READER` names a folder of `seeds/`, and with it the file that the bytes become.

#![no_main]

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use railkit_vision::dataset::{Depth, ImageIndex, LabelFormat, Layout, Lookup, Split, Yolo};
use railkit_vision::eval::Results;
use railkit_vision::{BBox, Dataset, Image, Size};
use tempfile::TempDir;

const SIZE: Size = Size::new(64, 48);
const BOX: &str = "0 0.5 0.5 0.25 0.25\n";
const YOLO: &[(&str, &str)] = &[("labels/a.txt", BOX), ("labels/b.txt", BOX)];
const TRUTH: &str = include_str!("../seeds/coco/plain.json");

struct Reader {
    name: &'static str,
    format: LabelFormat,
    /// The file that holds the fuzzer's bytes.
    file: &'static str,
    /// The folder's other files, apart from the images.
    beside: &'static [(&'static str, &'static str)],
}

const READERS: [Reader; 9] = {
    use LabelFormat::{Coco, Csv, Cvat, LabelMe, Voc, Yolo};
    [
        Reader { name: "coco", format: Coco, file: "train.json", beside: &[] },
        Reader { name: "voc", format: Voc, file: "images/a.xml", beside: &[] },
        Reader { name: "yolo", format: Yolo, file: "labels/a.txt", beside: &[] },
        Reader { name: "data-yaml", format: Yolo, file: "data.yaml", beside: YOLO },
        Reader { name: "labelme", format: LabelMe, file: "images/a.json", beside: &[] },
        Reader { name: "cvat", format: Cvat, file: "annotations.xml", beside: &[] },
        Reader { name: "csv", format: Csv, file: "train.csv", beside: &[] },
        Reader { name: "split-list", format: Yolo, file: "train.txt", beside: YOLO },
        Reader { name: "results", format: Coco, file: "out", beside: &[("train.json", TRUTH)] },
    ]
};

static SETUP: LazyLock<(&Reader, TempDir)> = LazyLock::new(|| {
    let name = std::env::var("READER").expect("READER names a folder of seeds");
    let reader = READERS.iter().find(|reader| reader.name == name).expect("a known READER");
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path().join("data");
    for below in ["images", "labels"] {
        fs::create_dir_all(dir.join(below)).unwrap();
    }
    for (name, shade) in [("images/a.png", 0), ("images/b.png", 255)] {
        Image::filled(SIZE, [shade; 3]).unwrap().save(dir.join(name)).unwrap();
    }
    for (name, text) in reader.beside {
        fs::write(dir.join(name), text).unwrap();
    }
    // A seed that is refused would leave the reader behind the refusal untried.
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
    for seed in seeds.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        assert!(reader.boxes(&dir, &fs::read(&seed).unwrap()) > 0, "{seed:?} gives no box");
    }
    (reader, folder)
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&SETUP), |bytes: &[u8]| {
    let (reader, folder) = &*SETUP;
    reader.boxes(&folder.path().join("data"), bytes);
});

impl Reader {
    /// Reads the folder with `bytes` in its file, and counts the boxes that come of it.
    fn boxes(&self, dir: &Path, bytes: &[u8]) -> usize {
        let file = dir.join(self.file);
        fs::write(&file, bytes).unwrap();
        if self.name == "results" {
            return scored(&file, Layout::detect(dir).unwrap().open(Split::Train).unwrap());
        }
        if self.name == "data-yaml" && leaves(dir, &file) {
            return 0;
        }
        // Detection tells a file's kind by its start. Naming the file skips that.
        let named = (!self.file.ends_with(".txt")).then_some((&*file, Some(self.format)));
        let layouts = named.into_iter().chain([(dir, None)]);
        let layouts = layouts.flat_map(|(path, format)| Layout::detect_as(path, format));
        layouts.flat_map(|layout| Split::ALL.map(|s| layout.open(s))).flatten().map(checked).sum()
    }
}

/// Whether the settings name a place outside `dir`, such as `/`, which would be searched for images.
fn leaves(dir: &Path, settings: &Path) -> bool {
    let dir = dir.canonicalize().unwrap();
    let splits = Yolo::from_data_yaml(settings).unwrap_or_default();
    let places = splits.iter().flat_map(|(_, yolo)| &yolo.images);
    places.flat_map(|place| place.canonicalize()).any(|place| !place.starts_with(&dir))
}

/// Counts the boxes that training would get, each of which must lie in its image and have a class.
fn checked(mut dataset: Dataset) -> usize {
    dataset.inspect_images(Depth::Headers, 1 << 16);
    dataset.problems();
    dataset.file_names();
    dataset.fingerprint();
    let objects = dataset.records().iter().flat_map(|record| record.target(SIZE).objects);
    let sound = objects.inspect(|object| {
        assert!(object.bbox.area() > 0.0 && object.bbox.clamp_to(BBox::from(SIZE)) == object.bbox);
        assert!(object.class < dataset.categories().len());
    });
    sound.count()
}

/// Scores the results of a detector or a classifier, and counts its images if it has a hit.
fn scored(file: &Path, truth: Dataset) -> usize {
    let Ok(results) = Results::read(file) else { return 0 };
    let index = ImageIndex::new(&truth);
    let record = |image| match index.find(image) {
        Lookup::Found { record, .. } => Some(record),
        _ => None,
    };
    let records: Vec<_> = results.images().iter().map(record).collect();
    let mut whole_images = truth.records().to_vec();
    for (class, record) in whole_images.iter_mut().enumerate() {
        (record.class, record.annotations) = (Some(class), Vec::new());
    }
    let mut classes = Dataset::new("classes", truth.categories().to_vec(), whole_images).unwrap();
    let figures = match results.score_classes(&mut classes, &records, None) {
        Ok(answers) => vec![answers.accuracy.top1, answers.accuracy.top5],
        Err(_) => match results.score(&mut truth.clone(), &records, None) {
            Ok(scores) => scores.stats.map(|(_, value)| value).to_vec(),
            Err(_) => return 0,
        },
    };
    assert!(figures.iter().all(|figure| (-1.0..=1.0).contains(figure)));
    if figures[0] > 0.0 { records.len() } else { 0 }
}
