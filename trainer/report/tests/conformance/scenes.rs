//! Labelled images, and a detector that makes every kind of error on them.

use std::fs;

use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::eval::ResultRow;
use railkit_vision::{Category, Dataset, Image, Size};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

pub struct Scenes {
    pub dataset: Dataset,
    pub results: Vec<ResultRow>,
    _folder: TempDir,
}

impl Scenes {
    /// Images named `STEM-0.jpg` and so on, `width` pixels wide, with a hundred detections each.
    pub fn new(images: i64, classes: &[String], stem: &str, width: u32) -> Self {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), ChaCha8Rng::seed_from_u64(0));
        let size = Size::new(width, width * 3 / 4);
        let picture = folder.path().join("picture.jpg");
        // This grain makes as large a JPEG file as a detailed photograph does.
        let grain = (0..size.area()).flat_map(|_| [rng.random_range(90..150); 3]).collect();
        Image::from_rgb(size, grain).unwrap().save(&picture).unwrap();

        let (mut records, mut results) = (Vec::new(), Vec::new());
        let count = classes.len() as i64;
        for image_id in 0..images {
            let mut record =
                Record::new(image_id, folder.path().join(format!("{stem}-{image_id}.jpg")));
            // A file may have only 1,023 links on Windows.
            (fs::hard_link(&picture, &record.path))
                .or_else(|_| fs::copy(&picture, &record.path).map(drop))
                .unwrap();
            record.size = Some(size);
            let mut found = Vec::new();
            for _ in 0..rng.random_range(2..12) {
                let (bbox, class) = (random_box(&mut rng, size), rng.random_range(0..count));
                record.annotations.push(Annotation::new(bbox, class as usize));
                let shifted = [bbox[0] + bbox[2] / 2.0, bbox[1], bbox[2], bbox[3]];
                found.extend(match rng.random_range(0..10) {
                    0 => vec![],
                    1 => vec![(bbox, class); 2],
                    2 => vec![(shifted, class)],
                    3 => vec![(bbox, (class + 1) % count)],
                    4 => vec![(random_box(&mut rng, size), class)],
                    _ => vec![(bbox, class)],
                });
            }
            let confident = found.len();
            found.resize_with(100, || (random_box(&mut rng, size), rng.random_range(0..count)));
            for (rank, (bbox, category_id)) in found.into_iter().enumerate() {
                let score = rng.random_range(if rank < confident { 0.25..1.0 } else { 0.0..0.15 });
                results.push(ResultRow { image_id, category_id, bbox, score });
            }
            records.push(record);
        }
        let categories = (0..).zip(classes).map(|(id, name)| Category { id, name: name.clone() });
        let dataset = Dataset::new("labels", categories.collect(), records).unwrap();
        Self { dataset, results, _folder: folder }
    }

    /// The same images with a class each, and answers of which about half are right.
    pub fn as_classification(&self) -> (Dataset, Vec<Option<(usize, f32)>>) {
        let (categories, mut rng) = (self.dataset.categories(), ChaCha8Rng::seed_from_u64(0));
        let (mut records, mut answers) = (self.dataset.records().to_vec(), Vec::new());
        for (index, record) in records.iter_mut().enumerate() {
            (record.class, record.annotations) = (Some(index % categories.len()), Vec::new());
            answers.push(Some(((index + rng.random_range(0..2)) % categories.len(), rng.random())));
        }
        (Dataset::new("labels", categories.into(), records).unwrap(), answers)
    }
}

/// One in three touches an edge of the picture, where a caption is hardest to place.
fn random_box(rng: &mut ChaCha8Rng, size: Size) -> [f64; 4] {
    let [[left, width], [top, height]] = [size.width, size.height].map(f64::from).map(|side| {
        let length = side * rng.random_range(0.08..0.4);
        [(side - length) * rng.random_range(-0.1..1.1_f64).clamp(0.0, 1.0), length]
    });
    [left, top, width, height]
}
