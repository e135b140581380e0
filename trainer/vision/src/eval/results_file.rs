//! A results file as any tool wrote it, before it is joined to labels.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::dataset::{Id, ImageMention, Number, read_json};
use crate::{Error, Result};

/// Detections that name their images and classes by id, by name or both.
#[derive(Clone, Debug)]
pub struct Results {
    pub(super) path: PathBuf,
    pub(super) images: Vec<ImageMention>,
    pub(super) classes: Vec<ClassMention>,
    pub(super) rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ClassMention {
    pub id: Option<i64>,
    pub name: Option<String>,
}

/// `image` and `class` index the mentions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub image: usize,
    pub class: usize,
    pub bbox: [f64; 4],
    pub score: f64,
}

#[derive(Deserialize)]
#[serde(expecting = "a result with `image_id`, `category_id`, `bbox` and `score`")]
struct RawRow<'a> {
    #[serde(borrow)]
    image_id: Option<Id<'a>>,
    file_name: Option<String>,
    #[serde(borrow)]
    category_id: Option<Id<'a>>,
    category_name: Option<String>,
    bbox: [Number; 4],
    score: Number,
}

/// Results as the annotations of a whole COCO file, which is how FiftyOne exports them.
#[derive(Deserialize)]
struct WholeFile<'a> {
    #[serde(borrow)]
    annotations: Vec<RawRow<'a>>,
    #[serde(borrow, default)]
    images: Vec<ListEntry<'a>>,
    #[serde(borrow, default)]
    categories: Vec<ListEntry<'a>>,
}

#[derive(Deserialize)]
struct ListEntry<'a> {
    #[serde(borrow)]
    id: Id<'a>,
    file_name: Option<String>,
    name: Option<String>,
}

impl<'a> WholeFile<'a> {
    fn named_rows(mut self) -> Vec<RawRow<'a>> {
        let images: HashMap<_, _> =
            self.images.iter().map(|i| (i.id.number, &i.file_name)).collect();
        let classes: HashMap<_, _> =
            self.categories.iter().map(|c| (c.id.number, &c.name)).collect();
        let name = |names: &HashMap<i64, &Option<String>>, id: Option<Id>| {
            Option::clone(names.get(&id?.number)?)
        };
        for row in &mut self.annotations {
            row.file_name = row.file_name.take().or_else(|| name(&images, row.image_id));
            row.category_name =
                row.category_name.take().or_else(|| name(&classes, row.category_id));
        }
        self.annotations
    }
}

impl Results {
    /// Reads a JSON list of results, or a COCO file whose annotations have scores. Further keys
    /// in a row are passed over.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_json(path)?;
        let written = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(&text).map(WholeFile::named_rows),
            false => serde_json::from_str(&text),
        };
        let written =
            written.map_err(|e| Error::file(path, format!("no list of COCO results: {e}")))?;

        let (mut images, mut classes, mut rows) = (HashMap::new(), HashMap::new(), Vec::new());
        for (number, row) in written.into_iter().enumerate() {
            let refusal =
                |fault: String| Err(Error::file(path, format!("result [{number}] {fault}")));
            let (bbox, score) = (row.bbox.map(|number| number.0), row.score.0);
            if let Some(value) = bbox.into_iter().chain([score]).find(|value| !value.is_finite()) {
                return refusal(format!(
                    "has {value} in its `bbox` or `score`, which must be finite"
                ));
            }
            let image = ImageMention {
                id: row.image_id.map(|id| id.number),
                text_id: row.image_id.filter(|id| !id.is_number()).and_then(Id::text),
                name: row.file_name.filter(|name| !name.is_empty()),
                file: None,
            };
            let text_id = || row.category_id.filter(|id| !id.is_number())?.text();
            let name = row.category_name.filter(|name| !name.is_empty());
            let class = ClassMention {
                id: row.category_id.map(|id| id.number),
                name: name.or_else(text_id),
            };
            if image == ImageMention::default() {
                return refusal("has neither `image_id` nor `file_name`".to_owned());
            }
            if class.id.is_none() && class.name.is_none() {
                return refusal("has neither `category_id` nor `category_name`".to_owned());
            }
            rows.push(Row {
                image: place(&mut images, image),
                class: place(&mut classes, class),
                bbox,
                score,
            });
        }
        Ok(Self {
            path: path.to_owned(),
            images: in_order(images),
            classes: in_order(classes),
            rows,
        })
    }

    /// The images that the results speak of, each once.
    pub fn images(&self) -> &[ImageMention] {
        &self.images
    }
}

fn place<T: Eq + Hash>(places: &mut HashMap<T, usize>, mention: T) -> usize {
    let next = places.len();
    *places.entry(mention).or_insert(next)
}

fn in_order<T>(places: HashMap<T, usize>) -> Vec<T> {
    let mut pairs: Vec<_> = places.into_iter().collect();
    pairs.sort_unstable_by_key(|&(_, place)| place);
    pairs.into_iter().map(|(mention, _)| mention).collect()
}
