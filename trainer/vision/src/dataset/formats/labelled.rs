//! What the formats that name their classes say of an image, and the data set that it becomes.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::ImageLabels;
use crate::dataset::files::{self, MAX_PATH_BYTES, class_name, quoted};
use crate::dataset::{Annotation, Dataset, Problem, ProblemKind, Record};
use crate::{Category, Result, Size};

/// One image's labels, as they are written.
#[derive(Default)]
pub struct Labels {
    /// The image's name, if the labels give one.
    pub name: PathBuf,
    /// The split's name, if the labels give one.
    pub subset: String,
    pub size: Option<Size>,
    pub objects: Vec<(String, Annotation)>,
    /// What is left out, or is odd.
    pub remarks: Vec<(ProblemKind, String)>,
}

/// Labels with the file that they come from and the image that they belong to.
pub struct Labelled {
    pub file: PathBuf,
    pub image: PathBuf,
    pub labels: Labels,
}

impl Labels {
    pub fn of_image(name: &str) -> Result<Self, String> {
        if name.len() > MAX_PATH_BYTES {
            return Err(format!("{} is too long for a file's name", quoted(name)));
        }
        Ok(Self { name: files::written_path(name.as_bytes()), ..Self::default() })
    }

    /// Notes the size, unless a side is missing or 0.
    pub fn set_size(&mut self, width: Option<f64>, height: Option<f64>) {
        let size = width.zip(height).map(|(w, h)| Size::new(w as u32, h as u32));
        self.size = size.filter(|size| size.area() > 0);
    }

    pub fn add(&mut self, class: &str, annotation: Annotation) {
        self.objects.push((class_name(class), annotation));
    }

    /// Notes a point, line or tag.
    pub fn skip_shape(&mut self, shape: &str, class: &str) {
        let detail = format!("the {} of class {} has no box", quoted(shape), quoted(class));
        self.remarks.push((ProblemKind::UnusedLabel, detail));
    }

    pub fn image_labels(&self) -> ImageLabels<'_> {
        ImageLabels::new(
            self.size,
            self.objects.iter().map(|(name, object)| (name.as_str(), object)),
        )
    }
}

/// The least box that holds all `points`.
pub fn box_around(points: &[[f64; 2]]) -> Annotation {
    let edge = |axis: usize, pick: fn(f64, f64) -> f64| {
        points.iter().map(|point| point[axis]).reduce(pick).unwrap_or(0.0)
    };
    let (x, y) = (edge(0, f64::min), edge(1, f64::min));
    Annotation::new([x, y, edge(0, f64::max) - x, edge(1, f64::max) - y], 0)
}

/// An object with this outline.
pub fn outlined(corners: &[[f64; 2]]) -> Annotation {
    let polygons = vec![corners.iter().map(|corner| corner.map(|v| v as f32)).collect()];
    Annotation { polygons, ..box_around(corners) }
}

/// Numbers images and classes from 1. Without `classes`, they are those that occur, sorted.
pub fn dataset(
    source: &Path,
    entries: Vec<Result<Labelled, Problem>>,
    classes: Option<Vec<String>>,
) -> Result<Dataset> {
    let names = classes.unwrap_or_else(|| {
        let objects = entries.iter().flatten().flat_map(|entry| &entry.labels.objects);
        objects.map(|(name, _)| name).collect::<BTreeSet<_>>().into_iter().cloned().collect()
    });
    let exact: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    let alike: HashMap<String, usize> =
        names.iter().map(|name| Category::key(name)).zip(0..).collect();
    let (mut records, mut problems) = (Vec::new(), Vec::new());
    for (id, entry) in (1..).zip(entries) {
        let Labelled { file, image, labels } = match entry {
            Ok(labelled) => labelled,
            Err(problem) => {
                problems.push(problem);
                continue;
            }
        };
        if let Some(problem) = files::undecodable(&image).filter(|_| image.exists()) {
            problems.push(problem);
            continue;
        }
        let mut record = Record { size: labels.size, ..Record::new(id, image) };
        for (name, annotation) in labels.objects {
            match exact.get(name.as_str()).or_else(|| alike.get(&Category::key(&name))) {
                Some(&class) => record.annotations.push(Annotation { class, ..annotation }),
                None => {
                    let detail = format!("{} is not among the classes", quoted(&name));
                    problems.push(Problem::new(&file, ProblemKind::UnusedLabel, detail));
                }
            }
        }
        problems
            .extend(labels.remarks.into_iter().map(|(kind, text)| Problem::new(&file, kind, text)));
        records.push(record);
    }
    Dataset::from_names(source, names, 1, records, problems)
}
