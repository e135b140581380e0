//! COCO JSON.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::{Error as _, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::files::{Finder, class_name, name_of, parent_of, parse_number, read_text};
use super::{Annotation, Dataset, Problem, ProblemKind, Record, Split};
use crate::{Category, Error, Result, Size};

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

#[derive(Deserialize)]
#[serde(expecting = "a COCO file: an object with `images`, `annotations` and `categories`")]
struct File<'a> {
    #[serde(borrow)]
    images: Vec<ImageEntry<'a>>,
    #[serde(default, borrow)]
    annotations: Vec<AnnotationEntry<'a>>,
    categories: Vec<CategoryEntry>,
}

#[derive(Deserialize)]
struct ImageEntry<'a> {
    id: Id,
    #[serde(default, borrow)]
    file_name: Cow<'a, str>,
    width: Option<Number>,
    height: Option<Number>,
}

#[derive(Deserialize)]
struct AnnotationEntry<'a> {
    image_id: Id,
    category_id: Id,
    bbox: Option<Vec<Number>>,
    area: Option<Number>,
    iscrowd: Option<Number>,
    #[serde(borrow)]
    segmentation: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct CategoryEntry {
    id: Id,
    name: Option<serde_json::Value>,
}

impl Coco {
    /// The settings for `ann_file`, with its images in one of the usual places.
    pub fn new(ann_file: impl Into<PathBuf>) -> Self {
        Self { ann_file: ann_file.into(), img_folder: None, return_masks: false }
    }

    /// Reads the labels. Classes are indexed in the order of their ids.
    pub fn open(&self) -> Result<Dataset> {
        let path = &self.ann_file;
        let text = read_text(path)?;
        let file: File = serde_json::from_str(&text).map_err(|cause| Error::file(path, cause))?;

        let mut categories: Vec<_> = file.categories.into_iter().map(category).collect();
        categories.sort_by_key(|category| category.id);
        let class_of: HashMap<i64, usize> = categories.iter().map(|c| c.id).zip(0..).collect();
        let mut records = self.records(&file.images);
        let place_of: HashMap<i64, usize> = records.iter().map(|r| r.id).zip(0..).collect();

        let mut problems = Vec::new();
        for (number, entry) in file.annotations.into_iter().enumerate() {
            let (Id(image), Id(category)) = (entry.image_id, entry.category_id);
            let fault = match (place_of.get(&image), class_of.get(&category), entry.bbox.as_deref())
            {
                (Some(&place), Some(&class), Some(&[x, y, width, height])) => {
                    let mut annotation = Annotation::new([x.0, y.0, width.0, height.0], class);
                    annotation.area = entry.area.map_or(annotation.area, |area| area.0);
                    annotation.crowd = entry.iscrowd.is_some_and(|flag| flag.0 != 0.0);
                    if let Some(outline) = entry.segmentation.filter(|_| self.return_masks) {
                        annotation.polygons = polygons(outline);
                    }
                    records[place].annotations.push(annotation);
                    continue;
                }
                (None, ..) => format!("is of image {image}, which is not listed"),
                (_, None, _) => format!("is of category {category}, which is not listed"),
                _ => "has no `bbox` of four numbers".to_owned(),
            };
            let detail = format!("annotations[{number}] {fault}");
            problems.push(Problem::new(path, ProblemKind::UnusedLabel, detail));
        }
        records.iter_mut().for_each(|record| record.annotations.shrink_to_fit());
        Ok(Dataset { problems, ..Dataset::new(path, categories, records)? })
    }

    fn records(&self, images: &[ImageEntry]) -> Vec<Record> {
        let mut finder = Finder::default();
        let folder =
            self.img_folder.clone().unwrap_or_else(|| self.find_images(images, &mut finder));
        let record = |entry: &ImageEntry| {
            let found = finder.find_moved(&folder, &entry.file_name);
            let path = found.unwrap_or_else(|| folder.join(entry.file_name.replace('\\', "/")));
            let size =
                entry.width.zip(entry.height).map(|(w, h)| Size::new(w.0 as u32, h.0 as u32));
            Record { size: size.filter(|size| size.area() > 0), ..Record::new(entry.id.0, path) }
        };
        images.iter().map(record).collect()
    }

    /// The usual folder that holds the most of the first images; one named after the split wins a tie.
    fn find_images(&self, images: &[ImageEntry], finder: &mut Finder) -> PathBuf {
        const TRIED: usize = 20;
        let here = parent_of(&self.ann_file);
        let above =
            if here.file_name().is_some() { parent_of(here).into() } else { here.join("..") };
        let stem = name_of(&self.ann_file.with_extension(""));
        let mut splits = vec![stem.as_str(), stem.rsplit(['_', '-']).next().unwrap_or_default()];
        splits.extend(Split::named_in(&stem).map_or(&[][..], Split::spellings));
        let patterns = ["{}", "images/{}", "{}/images", "{}_images"];
        let by_split = splits.iter().flat_map(|split| patterns.map(|p| p.replace("{}", split)));
        let names: Vec<String> = by_split
            .chain([".", "images", "JPEGImages", "data", "img", "imgs"].map(Into::into))
            .collect();
        let mut best = (0, here.to_owned());
        for (root, name) in [here, &above].iter().flat_map(|r| names.iter().map(move |n| (r, n))) {
            let folder =
                if name == "." { Some(root.to_path_buf()) } else { finder.find(root, name) };
            let Some(folder) = folder else { continue };
            let first = images.iter().take(TRIED);
            let found =
                first.filter_map(|image| finder.find_moved(&folder, &image.file_name)).count();
            if found > best.0 {
                best = (found, folder);
            }
        }
        best.1
    }
}

fn category(CategoryEntry { id: Id(id), name }: CategoryEntry) -> Category {
    let name = match name {
        Some(serde_json::Value::String(name)) => class_name(&name),
        Some(number) => number.to_string(),
        None => id.to_string(),
    };
    Category { id, name }
}

/// A run-length mask has no polygons.
fn polygons(outline: &RawValue) -> Vec<Vec<[f32; 2]>> {
    let lists: Vec<Vec<f32>> = serde_json::from_str(outline.get()).unwrap_or_default();
    lists.iter().map(|list| list.as_chunks().0.to_vec()).filter(|p| !p.is_empty()).collect()
}

impl Dataset {
    /// Writes the boxes as a COCO file. `file_name`s are relative to `img_folder` if they lie in it.
    pub fn write_coco(&self, ann_file: &Path, img_folder: &Path) -> Result<()> {
        let image = |record: &Record| {
            let name =
                record.path.strip_prefix(img_folder).unwrap_or(&record.path).to_string_lossy();
            let Size { width, height } = record.size.unwrap_or_default();
            json!({"id": record.id, "file_name": name, "width": width, "height": height})
        };
        let objects = self.records.iter().flat_map(|r| r.annotations.iter().map(|a| (r.id, a)));
        let annotations = objects.zip(1..).map(|((image, object), id)| {
            json!({
                "id": id, "image_id": image, "category_id": self.categories[object.class].id,
                "bbox": object.bbox, "area": object.area, "iscrowd": u8::from(object.crowd),
            })
        });
        let file = json!({
            "info": {},
            "images": self.records.iter().map(image).collect::<Vec<_>>(),
            "annotations": annotations.collect::<Vec<_>>(),
            "categories": self.categories,
        });
        std::fs::write(ann_file, file.to_string()).map_err(|cause| Error::file(ann_file, cause))
    }
}

/// A number as exporters write it: plain, in quotes, or a flag.
#[derive(Clone, Copy)]
pub(crate) struct Number(pub f64);

/// A whole number as exporters write it: `7`, `7.0` or `"7"`.
#[derive(Clone, Copy)]
pub(crate) struct Id(pub i64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lenient;
        impl Visitor<'_> for Lenient {
            type Value = f64;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a number")
            }
            fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
                Ok(number)
            }
            fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
                Ok(number as f64)
            }
            fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
                Ok(number as f64)
            }
            fn visit_bool<E>(self, flag: bool) -> Result<f64, E> {
                Ok(flag.into())
            }
            fn visit_str<E: serde::de::Error>(self, word: &str) -> Result<f64, E> {
                parse_number(word.trim()).map_err(E::custom)
            }
        }
        deserializer.deserialize_any(Lenient).map(Self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Through its text, because a float would round ids above 2^53.
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        let digits = raw.trim_matches('"');
        let whole = digits.strip_suffix(".0").unwrap_or(digits).parse();
        whole
            .map(Self)
            .map_err(|_| D::Error::custom(format!("the id {raw:.40} is no whole number")))
    }
}
