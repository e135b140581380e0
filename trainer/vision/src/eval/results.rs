//! COCO's results format.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize, Serializer};

use super::results_file::{Results, Row};
use crate::dataset::path_as_text;
use crate::{Category, Dataset, Detection, Error, ImageInfo, Result};

/// One detection in the data set's own ids and pixels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultRow {
    /// The image's id.
    pub image_id: i64,
    /// The category's id.
    pub category_id: i64,
    /// Left, top, width and height.
    pub bbox: [f64; 4],
    /// The confidence.
    pub score: f64,
}

impl ResultRow {
    /// The row for a detection in a batch's pixels.
    ///
    /// `None` if its class is none of `categories`, or it lies wholly in the padding, or is not finite.
    pub fn new(detection: &Detection, image: &ImageInfo, categories: &[Category]) -> Option<Self> {
        let bbox = image.to_original(detection.bbox);
        let category_id = categories.get(detection.class)?.id;
        let score = f64::from(detection.score);
        let numbers = [detection.bbox.width(), detection.bbox.height(), detection.score];
        let is_real = bbox.area() > 0.0 && numbers.into_iter().all(f32::is_finite);
        is_real.then(|| Self { image_id: image.id, category_id, bbox: bbox.to_xywh(), score })
    }

    /// Reads a JSON list of results by their ids alone; [`Results`] goes by their names too.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let results = Results::read(path)?;
        let row = |row: &Row| {
            let (image_id, category_id) =
                (results.images[row.image].id?, results.classes[row.class].id?);
            Some(Self { image_id, category_id, bbox: row.bbox, score: row.score })
        };
        let rows: Option<_> = results.detections()?.iter().map(row).collect();
        rows.ok_or_else(|| Error::file(path, "has a result without `image_id` or `category_id`"))
    }
}

/// `rows` as a results file holds them: with `file_name` and `category_name` beside the ids, so that
/// they can be joined to labels that number their images or classes otherwise.
pub fn named_rows<'a>(dataset: &'a Dataset, rows: &'a [ResultRow]) -> impl Serialize + 'a {
    NamedRows { dataset, rows }
}

struct NamedRows<'a> {
    dataset: &'a Dataset,
    rows: &'a [ResultRow],
}

impl Serialize for NamedRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Named<'a> {
            image_id: serde_json::Value,
            file_name: Option<&'a String>,
            category_id: i64,
            category_name: Option<&'a str>,
            bbox: [f64; 4],
            score: f64,
        }
        let Self { dataset, rows } = self;
        let names = dataset.file_names().into_iter().map(|name| path_as_text(&name));
        let images: HashMap<_, _> =
            dataset.records().iter().zip(names).map(|(r, name)| (r.id, (r, name))).collect();
        let classes: HashMap<_, _> =
            dataset.categories().iter().map(|c| (c.id, &*c.name)).collect();
        serializer.collect_seq(rows.iter().map(|row| Named {
            image_id:
                images.get(&row.image_id).map_or(row.image_id.into(), |(r, _)| r.written_id()),
            file_name: images.get(&row.image_id).map(|(_, name)| name),
            category_id: row.category_id,
            category_name: classes.get(&row.category_id).copied(),
            bbox: row.bbox,
            score: row.score,
        }))
    }
}
