//! The three lists of a COCO file, each of which may also be a map by id.

use std::collections::HashSet;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Id, Number};
use crate::BoxFormat;

pub(super) struct File<'a> {
    pub images: Vec<ImageEntry<'a>>,
    pub annotations: Vec<AnnotationEntry<'a>>,
    pub categories: Vec<CategoryEntry<'a>>,
    /// railkit's own key, which settles what the four numbers of a `bbox` are.
    pub bbox_format: Option<BoxFormat>,
}

/// In a map the key may be the id, and `I` is then optional.
#[derive(Deserialize)]
#[serde(expecting = "an image with `id` and `file_name`")]
pub(super) struct Image<I> {
    pub id: I,
    file_name: Option<String>,
    /// All that LVIS says of the file.
    coco_url: Option<Value>,
    /// What `railkit predict` ran on, from the folder of the COCO file.
    pub original_file: Option<String>,
    pub width: Option<Number>,
    pub height: Option<Number>,
}

pub(super) type ImageEntry<'a> = Image<Id<'a>>;

impl ImageEntry<'_> {
    pub fn name(&self) -> &str {
        self.file_name.as_deref().or_else(|| self.coco_url.as_ref()?.as_str()).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an annotation with `image_id`, `category_id` and `bbox`")]
pub(super) struct AnnotationEntry<'a> {
    #[serde(borrow)]
    pub image_id: Id<'a>,
    #[serde(borrow)]
    pub category_id: Option<Id<'a>>,
    #[serde(borrow)]
    pub bbox: Option<&'a RawValue>,
    pub area: Option<Number>,
    pub iscrowd: Option<Number>,
    #[serde(borrow)]
    pub segmentation: Option<&'a RawValue>,
    /// Detectron2's `BoxMode`.
    #[serde(borrow)]
    pub bbox_mode: Option<&'a RawValue>,
    /// CVAT's.
    #[serde(borrow)]
    pub attributes: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "a category with `id` and `name`")]
pub(super) struct Category<I> {
    pub id: I,
    pub name: Option<Value>,
}

pub(super) type CategoryEntry<'a> = Category<Id<'a>>;

impl<'a> File<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(expecting = "a COCO file: an object with `images`, `annotations` and `categories`")]
        struct RawFile<'a> {
            #[serde(borrow)]
            images: Section<'a, ImageEntry<'a>>,
            #[serde(borrow)]
            annotations: Option<Section<'a, AnnotationEntry<'a>>>,
            #[serde(borrow)]
            categories: Section<'a, CategoryEntry<'a>>,
            bbox_format: Option<BoxFormat>,
        }
        if text.trim_start().starts_with('[') {
            return Err("is a list, as results are; labels are an object with `images`".to_owned());
        }
        let file: RawFile = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
        let mut images = file.images.entries("images", keyed_image)?;
        // Some converters list an image once for each of its objects.
        let mut seen = HashSet::new();
        images.retain(|i| i.name().is_empty() || seen.insert((i.id.number, i.name().to_owned())));
        let annotations = file.annotations.unwrap_or(Section::List(Vec::new()));
        Ok(Self {
            images,
            annotations: annotations.entries("annotations", keyed_annotations)?,
            categories: file.categories.entries("categories", keyed_category)?,
            bbox_format: file.bbox_format,
        })
    }
}

type Entries<T> = serde_json::Result<Vec<T>>;

fn keyed_image<'a>(key: Id<'a>, value: &'a str) -> Entries<ImageEntry<'a>> {
    let Image::<Option<Id>> { id, file_name, coco_url, original_file, width, height } =
        serde_json::from_str(value)?;
    Ok(vec![Image { id: id.unwrap_or(key), file_name, coco_url, original_file, width, height }])
}

/// One annotation by its id, or those of one image.
fn keyed_annotations<'a>(_: Id<'a>, value: &'a str) -> Entries<AnnotationEntry<'a>> {
    if value.starts_with('[') {
        return serde_json::from_str(value);
    }
    Ok(vec![serde_json::from_str(value)?])
}

/// `"1": {...}`, `"1": "cat"` or `"cat": 1`.
fn keyed_category<'a>(key: Id<'a>, value: &'a str) -> Entries<CategoryEntry<'a>> {
    let (id, name) = if value.starts_with('{') {
        let Category::<Option<Id>> { id, name } = serde_json::from_str(value)?;
        (id.unwrap_or(key), name)
    } else if value.starts_with('"') && key.is_number() {
        (key, serde_json::from_str(value)?)
    } else {
        (serde_json::from_str(value)?, key.text().map(Value::String))
    };
    Ok(vec![Category { id, name }])
}

enum Section<'a, T> {
    List(Vec<T>),
    Map(Vec<(Id<'a>, &'a RawValue)>),
}

impl<'a, T> Section<'a, T> {
    fn entries(
        self,
        name: &str,
        read: fn(Id<'a>, &'a str) -> Entries<T>,
    ) -> Result<Vec<T>, String> {
        let pairs = match self {
            Self::List(entries) => return Ok(entries),
            Self::Map(pairs) => pairs,
        };
        let mut entries = Vec::new();
        for (key, value) in pairs {
            entries.extend(read(key, value.get()).map_err(|e| format!("in {name}[{key}]: {e}"))?);
        }
        Ok(entries)
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Section<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListOrMap<S>(PhantomData<S>);
        impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for ListOrMap<Section<'a, T>> {
            type Value = Section<'a, T>;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a list, or a map by id")
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Section::List)
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let pairs = std::iter::from_fn(|| map.next_entry().transpose());
                pairs.collect::<Result<_, _>>().map(Section::Map)
            }
        }
        deserializer.deserialize_any(ListOrMap::<Self>(PhantomData))
    }
}
