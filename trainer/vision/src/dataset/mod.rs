//! Labelled images: the formats that they come in, and the one shape that they are read into.
//!
//! Each format is a settings struct with an `open` method. [`DataFolder`] picks one by looking.

pub(crate) mod category;
mod classes;
mod data_folder;
mod digest;
mod file_names;
mod files;
mod formats;
mod image_index;
mod inspect;
mod label_format;
mod layout;
mod paint;
mod problem;
mod record;
mod scan;
mod shapes;
mod split;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use data_folder::DataFolder;
pub use file_names::path_as_text;
pub use files::{image_files, is_image, listed_paths};
pub(crate) use formats::coco::{Id, Number, are_shares, read_json};
pub use formats::{ClassFolders, Coco, Voc, Yolo};
pub use image_index::{ImageIndex, ImageMention, Lookup};
pub use inspect::{Depth, inspect_together};
pub use label_format::LabelFormat;
pub use layout::Layout;
pub use problem::OnBadFile;
pub use record::{Annotation, Exif, Record};
pub use scan::{PREDICTIONS_COCO, PREDICTIONS_LEDGER};
pub use shapes::Shapes;
pub use split::{HoldOut, Side, Split};

pub use crate::error::{Problem, ProblemKind};
use crate::{Category, Result};

/// Images with their labels and classes. Pixels stay on disk.
#[derive(Clone, Debug)]
pub struct Dataset {
    source: PathBuf,
    categories: Vec<Category>,
    /// The categories of the files that are read as one of `categories`, in their written order.
    variants: Vec<classes::Variant>,
    records: Vec<Record>,
    problems: Vec<Problem>,
    /// Whether the files name their own category ids; otherwise they were numbered here.
    own_ids: bool,
}

impl Dataset {
    /// A data set of your own. `source` names it in messages.
    ///
    /// Categories with the same [key](Category::key) become one class, so indices may change.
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
        let (variants, problems) = (Vec::new(), Vec::new());
        let mut dataset = Self { source, categories, variants, records, problems, own_ids: true };
        // Records that come from another data set know nothing of this one's variants.
        dataset.labels_mut().for_each(|(_, variant)| *variant = None);
        dataset.align_classes(&[]);
        Ok(dataset)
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
