//! A results file as any tool wrote it, before it is joined to labels.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::dataset::{Id, ImageMention, Number, read_json};
use crate::{Error, Result};

/// Detections, or a classifier's answers, that name their images and classes by id, by name or both.
#[derive(Clone, Debug)]
pub struct Results {
    pub(super) path: PathBuf,
    pub(super) images: Vec<ImageMention>,
    pub(super) classes: Vec<ClassMention>,
    pub(super) rows: Vec<Row>,
    /// The rows without a box, and the entries of their `top_k`.
    pub(super) answers: Vec<Answer>,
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

/// A class for a whole image. `image` and `class` index the mentions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    /// Its row's place in the file.
    pub number: usize,
    pub image: usize,
    pub class: usize,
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
    bbox: Option<[Number; 4]>,
    score: Number,
    #[serde(borrow)]
    top_k: Option<Vec<RawClass<'a>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a class with `category_id` or `category_name`, and `score`")]
struct RawClass<'a> {
    #[serde(borrow)]
    category_id: Option<Id<'a>>,
    category_name: Option<String>,
    score: Number,
}

impl RawClass<'_> {
    fn mention(self) -> Option<ClassMention> {
        let text_id = || self.category_id.filter(|id| !id.is_number())?.text();
        let name = self.category_name.filter(|name| !name.is_empty()).or_else(text_id);
        let id = self.category_id.map(|id| id.number);
        (id.is_some() || name.is_some()).then_some(ClassMention { id, name })
    }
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

        let (mut images, mut classes) = (HashMap::new(), HashMap::new());
        let (mut rows, mut answers) = (Vec::new(), Vec::new());
        for (number, row) in written.into_iter().enumerate() {
            let refusal =
                |fault: String| Err(Error::file(path, format!("result [{number}] {fault}")));
            let image = ImageMention {
                id: row.image_id.map(|id| id.number),
                text_id: row.image_id.filter(|id| !id.is_number()).and_then(Id::text),
                name: row.file_name.filter(|name| !name.is_empty()),
                file: None,
            };
            if image == ImageMention::default() {
                return refusal("has neither `image_id` nor `file_name`".to_owned());
            }
            let (image, bbox) = (place(&mut images, image), row.bbox.map(|b| b.map(|n| n.0)));
            let RawRow { category_id, category_name, score, top_k, .. } = row;
            let others = top_k.filter(|_| bbox.is_none()).unwrap_or_default();
            for class in [RawClass { category_id, category_name, score }].into_iter().chain(others)
            {
                let score = class.score.0;
                let mut numbers = bbox.into_iter().flatten().chain([score]);
                if let Some(value) = numbers.find(|value| !value.is_finite()) {
                    return refusal(format!(
                        "has {value} in its `bbox` or `score`, which must be finite"
                    ));
                }
                let Some(class) = class.mention().map(|class| place(&mut classes, class)) else {
                    return refusal("has neither `category_id` nor `category_name`".to_owned());
                };
                match bbox {
                    Some(bbox) => rows.push(Row { image, class, bbox, score }),
                    None => answers.push(Answer { number, image, class, score }),
                }
            }
        }
        Ok(Self {
            path: path.to_owned(),
            images: in_order(images),
            classes: in_order(classes),
            rows,
            answers,
        })
    }

    /// The detections, unless a row has no box.
    pub(super) fn detections(&self) -> Result<&[Row]> {
        let Some(Answer { number, .. }) = self.answers.first() else { return Ok(&self.rows) };
        let cause = format!("result [{number}] has no `bbox`, so it cannot be compared with boxes");
        Err(Error::file(&self.path, cause))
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
