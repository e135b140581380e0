//! COCO JSON.

mod entries;
mod guess_format;
mod images;
mod json;
mod objects;
mod outline;
mod write;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::entries::{AnnotationEntry, CategoryEntry, File};
pub(crate) use self::guess_format::are_shares;
pub(crate) use self::json::{Id, Number, read_json};
use self::objects::{Fault, Object, written_box};
use crate::dataset::files::class_name;
use crate::dataset::{Dataset, Problem, ProblemKind, Record};
use crate::{BoxFormat, Category, Error, Result};

/// A COCO annotation file and its images.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Coco {
    /// The JSON file.
    pub ann_file: PathBuf,
    /// The folder that `file_name`s start from; by default the usual places are tried.
    #[serde(default)]
    pub img_folder: Option<PathBuf>,
    /// Whether to keep the objects' polygons.
    #[serde(default)]
    pub return_masks: bool,
}

impl Coco {
    /// The settings for `ann_file`, with its images in one of the usual places.
    pub fn new(ann_file: impl Into<PathBuf>) -> Self {
        Self { ann_file: ann_file.into(), img_folder: None, return_masks: false }
    }

    /// Reads the labels. Classes are indexed in the order of their ids.
    ///
    /// An id that is text becomes a negative number that depends on that text alone.
    pub fn open(&self) -> Result<Dataset> {
        let path = &self.ann_file;
        let refusal = |cause: String| Error::file(path, cause);
        let text = read_json(path)?;
        let file = File::parse(&text).map_err(refusal)?;

        let categories = categories(&file.categories);
        let class_of: HashMap<i64, usize> = categories.iter().map(|c| c.id).zip(0..).collect();
        let mut records = self.records(&file.images);
        let place_of: HashMap<i64, usize> = records.iter().map(|r| r.id).zip(0..).collect();
        let used = |id: fn(&AnnotationEntry) -> Option<i64>| file.annotations.iter().filter_map(id);
        check_numbering("image_id", used(|entry| Some(entry.image_id.number)), &place_of)
            .and(check_numbering("category_id", used(|e| Some(e.category_id?.number)), &class_of))
            .map_err(refusal)?;

        let (mut objects, mut problems, mut unknowable) = (Vec::new(), Vec::new(), HashSet::new());
        for (number, entry) in file.annotations.iter().enumerate() {
            let object = written_box(entry).and_then(|bbox| {
                let (image, no_class) =
                    (entry.image_id, || Fault::Unused("has no `category_id`".into()));
                let place =
                    place_of.get(&image.number).ok_or_else(|| Fault::unlisted("image", image))?;
                let id = entry.category_id.ok_or_else(no_class)?;
                let class =
                    class_of.get(&id.number).ok_or_else(|| Fault::unlisted("category", id))?;
                Object::new(entry, bbox, *place, *class)
            });
            let (kind, fault) = match object {
                Ok(object) => {
                    objects.push(object);
                    continue;
                }
                Err(Fault::Unused(fault)) => (ProblemKind::UnusedLabel, fault),
                Err(Fault::Unknowable(fault)) => {
                    unknowable.insert(entry.image_id.number);
                    (ProblemKind::BadLabels, fault)
                }
                Err(Fault::Unreadable(fault)) => {
                    return Err(refusal(format!("annotations[{number}] {fault}")));
                }
            };
            problems.push(Problem::new(path, kind, format!("annotations[{number}] {fault}")));
        }
        if let Some(first) = problems.first().filter(|_| objects.is_empty()) {
            return Err(refusal(format!("no annotation gives a box: {}", first.detail)));
        }
        self.place(objects, file.bbox_format, &mut records).map_err(refusal)?;
        // An image with an object of unknown place would teach that object as background.
        records.retain(|record| !unknowable.contains(&record.id));
        Ok(Dataset { problems, ..Dataset::new(path, categories, records)? })
    }

    /// Gives each record its objects, once it is known what the file means by its numbers.
    fn place(
        &self,
        mut objects: Vec<Object>,
        declared: Option<BoxFormat>,
        records: &mut [Record],
    ) -> Result<(), String> {
        let size = |object: &Object| records[object.place].size;
        let in_shares = guess_format::scale_shares(&mut objects, size)?;
        let format = declared.map_or_else(|| guess_format::guess(&objects, in_shares, size), Ok)?;
        // Crowds alone could be neither learned nor scored, so the flag is an exporter's mark for masks.
        let has_crowds = !objects.iter().all(Object::is_crowd);
        for object in objects {
            let annotation = object.annotation(format, has_crowds, self.return_masks);
            records[object.place].annotations.push(annotation);
        }
        records.iter_mut().for_each(|record| record.annotations.shrink_to_fit());
        Ok(())
    }
}

/// Those whose ids are text keep the file's order.
fn categories(entries: &[CategoryEntry]) -> Vec<Category> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|entry| if entry.id.is_number() { entry.id.number } else { i64::MAX });
    let category = |CategoryEntry { id, name }: &CategoryEntry| {
        let name = match name {
            Some(serde_json::Value::String(name)) => class_name(name),
            Some(number) => number.to_string(),
            None => id.text().unwrap_or_else(|| id.number.to_string()),
        };
        Category { id: id.number, name }
    };
    // Merging files repeats their categories.
    entries.dedup_by(|a, b| a.id.number == b.id.number && a.name.is_some() && a.name == b.name);
    entries.into_iter().map(category).collect()
}

/// Refuses annotations that count from 0 where their list counts from 1, or the reverse: most would
/// find an entry, and all the wrong one.
fn check_numbering(
    key: &str,
    used: impl Iterator<Item = i64>,
    listed: &HashMap<i64, usize>,
) -> Result<(), String> {
    let used: BTreeSet<i64> = used.collect();
    let fits = |step: i64| used.iter().all(|id| listed.contains_key(&id.wrapping_add(step)));
    match used.iter().find(|id| !listed.contains_key(id)) {
        Some(unlisted) if fits(1) || fits(-1) => Err(format!(
            "the annotations use the `{key}` {unlisted}, which is not listed, and all would fit if \
             they were one {}; number both alike, or list {unlisted} too",
            if fits(1) { "higher" } else { "lower" }
        )),
        _ => Ok(()),
    }
}
