//! Labelled images: the formats that they come in, and the one shape that they are read into.
//!
//! Each format is a settings struct with an `open` method. [`DataFolder`] picks one by looking.

mod class_folders;
mod coco;
mod data_folder;
mod exif;
mod file_names;
mod files;
mod inspect;
mod label_format;
mod layout;
mod problem;
mod shapes;
mod split;
mod voc;
mod yolo;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use class_folders::ClassFolders;
pub use coco::Coco;
pub(crate) use coco::{Id, Number};
pub use data_folder::DataFolder;
pub use exif::Exif;
pub use file_names::path_as_text;
pub use files::image_files;
pub(crate) use files::read_text;
pub use inspect::inspect_together;
pub use label_format::LabelFormat;
pub use layout::Layout;
pub use problem::{Depth, OnBadFile, Problem, ProblemKind};
pub use shapes::Shapes;
pub use split::Split;
pub use voc::Voc;
pub use yolo::Yolo;

use crate::{BBox, Category, Image, MAX_PIXELS, Object, Result, Size, Target, codec};

/// An object exactly as its file gives it. Evaluation uses these; training gets cleaned [`Object`]s.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Annotation {
    /// Left, top, width and height in pixels.
    pub bbox: [f64; 4],
    /// The area that decides whether it is small, medium or large.
    pub area: f64,
    /// The class index.
    pub class: usize,
    /// Whether the box covers a group of objects.
    pub crowd: bool,
    /// Pascal VOC's mark for objects that evaluation ignores.
    pub difficult: bool,
    /// Its outline, if that was asked for.
    pub polygons: Vec<Vec<[f32; 2]>>,
}

impl Annotation {
    /// An ordinary object from its left, top, width and height.
    pub fn new(bbox: [f64; 4], class: usize) -> Self {
        let area = bbox[2] * bbox[3];
        Self { bbox, area, class, crowd: false, difficult: false, polygons: Vec::new() }
    }
}

/// One image and its labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The id that results use.
    pub id: i64,
    /// The image file. For a generated image this is only a name.
    pub path: PathBuf,
    /// The upright size, if the labels give it or the file has been inspected.
    pub size: Option<Size>,
    /// The objects in it.
    pub annotations: Vec<Annotation>,
    /// For classification, the class index of the whole image.
    pub class: Option<usize>,
    /// A hash of the image file, once it has been read.
    digest: Option<u128>,
    /// The seed from which a generated image is painted.
    painted_from: Option<u64>,
}

impl Record {
    /// An image file without labels.
    pub fn new(id: i64, path: PathBuf) -> Self {
        Self {
            id,
            path,
            size: None,
            annotations: Vec::new(),
            class: None,
            digest: None,
            painted_from: None,
        }
    }

    /// The upright image.
    pub fn image(&self) -> Result<Image> {
        self.image_within(MAX_PIXELS)
    }

    pub(crate) fn image_within(&self, max_pixels: usize) -> Result<Image> {
        match (self.painted_from, self.size) {
            (Some(seed), Some(size)) => shapes::paint(seed, size, &self.annotations),
            _ => codec::decode(&self.path, self.size, max_pixels),
        }
    }

    /// The labels to train on: boxes are cut to an image of `size`, and those without area go.
    pub fn target(&self, size: Size) -> Target {
        let object = |annotation: &Annotation| Object {
            crowd: annotation.crowd,
            difficult: annotation.difficult,
            polygons: annotation.polygons.clone(),
            ..Object::new(BBox::from_xywh(annotation.bbox).clamp_to(size.into()), annotation.class)
        };
        Target {
            objects: self.annotations.iter().map(object).filter(|o| o.bbox.area() > 0.0).collect(),
            classes: self.class.map(|class| (class, 1.0)).into_iter().collect(),
        }
    }
}

/// Images with their labels and classes. Pixels stay on disk.
#[derive(Clone, Debug)]
pub struct Dataset {
    source: PathBuf,
    categories: Vec<Category>,
    records: Vec<Record>,
    problems: Vec<Problem>,
    /// Whether the files name their own category ids; otherwise they were numbered here.
    own_ids: bool,
}

impl Dataset {
    /// A data set of your own. `source` names it in messages.
    pub fn new(
        source: impl Into<PathBuf>,
        categories: Vec<Category>,
        records: Vec<Record>,
    ) -> Result<Self> {
        let source = source.into();
        let classes = |r: &Record| r.annotations.iter().map(|a| a.class).chain(r.class).max();
        if let Some(record) = records.iter().find(|r| classes(r) >= Some(categories.len())) {
            let cause = format!("has a class index beyond the {} categories", categories.len());
            return Err(crate::Error::file(&record.path, cause));
        }
        for (what, twice) in [
            ("image", repeated(records.iter().map(|record| record.id))),
            ("category", repeated(categories.iter().map(|category| category.id))),
        ] {
            if let Some(id) = twice {
                return Err(crate::Error::file(&source, format!("{what} id {id} is used twice")));
            }
        }
        Ok(Self { source, categories, records, problems: Vec::new(), own_ids: true })
    }

    /// The file or folder that the labels came from.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// The classes, in the order of their indices.
    pub fn categories(&self) -> &[Category] {
        &self.categories
    }

    /// The images and their labels.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether there is no image.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether whole images have classes, rather than boxes.
    pub fn is_classification(&self) -> bool {
        self.records.iter().any(|record| record.class.is_some())
    }

    /// Keeps the images for which `keep` holds.
    pub fn retain(&mut self, keep: impl FnMut(&Record) -> bool) {
        self.records.retain(keep);
    }

    /// Gives each class the index that its name has in `model`, so that one model serves every split.
    ///
    /// Ids from the files stay. Classes that `model` lacks follow its own, and are returned.
    pub fn align_classes(&mut self, model: &[Category]) -> &[Category] {
        let own = std::mem::take(&mut self.categories);
        let mut index_of: Vec<Option<usize>> = vec![None; own.len()];
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (class, category) in own.iter().enumerate().rev() {
            by_name.entry(&category.name).or_default().push(class);
        }
        let largest_id = own.iter().chain(model).map(|category| category.id).max().unwrap_or(0);
        let mut unused_ids = (1..).map(|step| largest_id.wrapping_add(step));
        let kept = if self.own_ids { own.as_slice() } else { model };
        let kept: HashSet<i64> = kept.iter().map(|category| category.id).collect();
        let mut renumbered = |category: &Category| Category {
            id: if kept.contains(&category.id) {
                unused_ids.next().unwrap_or(0)
            } else {
                category.id
            },
            name: category.name.clone(),
        };
        for (index, wanted) in model.iter().enumerate() {
            let found = by_name.get_mut(wanted.name.as_str()).and_then(Vec::pop);
            found.inspect(|&class| index_of[class] = Some(index));
            self.categories.push(match (self.own_ids, found) {
                (true, Some(class)) => own[class].clone(),
                (true, None) => renumbered(wanted),
                (false, _) => wanted.clone(),
            });
        }
        let mut append = |extra: &Category| {
            self.categories.push(if self.own_ids { extra.clone() } else { renumbered(extra) });
            self.categories.len() - 1
        };
        let index_of: Vec<usize> = (index_of.iter().zip(&own))
            .map(|(index, category)| index.unwrap_or_else(|| append(category)))
            .collect();
        for record in &mut self.records {
            let classes = record.annotations.iter_mut().map(|annotation| &mut annotation.class);
            classes.chain(&mut record.class).for_each(|class| *class = index_of[*class]);
        }
        &self.categories[model.len()..]
    }

    /// Appends another data set's images. Classes are joined by name; clashing ids are replaced.
    pub fn append(&mut self, mut other: Self) {
        other.own_ids = false;
        other.align_classes(&self.categories);
        self.categories = other.categories;
        self.problems.append(&mut other.problems);
        self.records.append(&mut other.records);
        if repeated(self.records.iter().map(|record| record.id)).is_some() {
            self.records.iter_mut().zip(1..).for_each(|(record, id)| record.id = id);
        }
    }

    /// A data set whose files give class names only; their ids count from `first_id`.
    fn from_names(
        source: &Path,
        names: impl IntoIterator<Item = String>,
        first_id: i64,
        records: Vec<Record>,
        problems: Vec<Problem>,
    ) -> Result<Self> {
        let categories = (first_id..)
            .zip(names)
            .map(|(id, name)| Category { id, name: files::class_name(&name) })
            .collect();
        Ok(Self { problems, own_ids: false, ..Self::new(source, categories, records)? })
    }
}

fn repeated(ids: impl IntoIterator<Item = i64>) -> Option<i64> {
    let mut seen = HashSet::new();
    ids.into_iter().find(|&id| !seen.insert(id))
}
