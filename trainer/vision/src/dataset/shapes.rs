//! A generated detection data set, for trying things without a download.

use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Annotation, Dataset, Record};
use crate::error::{require, require_side};
use crate::{BBox, Error, Result, Size};

const CLASSES: [&str; 3] = ["ellipse", "rectangle", "triangle"];
const MAX_IMAGES: usize = 1_000_000;
const MAX_OBJECTS: usize = 1_000;
const PLACING_TRIES: usize = 20;

/// Ellipses, rectangles and triangles of random colours on noisy ground. Colour says nothing of class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Shapes {
    /// The number of images.
    pub images: usize,
    /// Sets with different seeds share no image.
    pub seed: u64,
    /// The width of an image.
    pub width: u32,
    /// The height of an image.
    pub height: u32,
    /// The least and greatest length of an object, as shares of the image's shorter side.
    pub object_size: [f32; 2],
    /// The most objects in an image.
    pub max_objects: usize,
}

impl Default for Shapes {
    fn default() -> Self {
        Self {
            images: 512,
            seed: 0,
            width: 128,
            height: 128,
            object_size: [0.15, 0.45],
            max_objects: 4,
        }
    }
}

impl Shapes {
    /// Places the objects. An image is painted whenever it is read.
    pub fn open(&self) -> Result<Dataset> {
        let [least, most] = self.object_size;
        let rising = 0.0 < least && least <= most && most <= 1.0;
        require(rising, "object_size", "two rising shares above 0, up to 1", self.object_size)?;
        require((1..=MAX_IMAGES).contains(&self.images), "images", "1 to 1,000,000", self.images)?;
        let objects = self.max_objects;
        require((1..=MAX_OBJECTS).contains(&objects), "max_objects", "1 to 1,000", objects)?;
        require_side("width", self.width)?;
        require_side("height", self.height)?;
        let records = (1..=self.images as i64).map(|id| self.record(id)).collect();
        Dataset::from_names("shapes".as_ref(), CLASSES.map(String::from), 1, records, Vec::new())
    }

    /// Writes the set in COCO's layout: PNG files in `dir/split`, and `dir/split.json`.
    pub fn write(&self, dir: &Path, split: &str) -> Result<()> {
        let (dataset, folder) = (self.open()?, dir.join(split));
        std::fs::create_dir_all(&folder).map_err(|cause| Error::file(&folder, cause))?;
        dataset.records.par_iter().try_for_each(|r| r.image()?.save(folder.join(&r.path)))?;
        dataset.write_coco(&dir.join(format!("{split}.json")), &folder)
    }

    fn record(&self, id: i64) -> Record {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(id as u64);
        let [least, most] =
            self.object_size.map(|share| share * self.width.min(self.height) as f32);
        let mut annotations: Vec<Annotation> = Vec::new();
        let count = rng.random_range(1..=self.max_objects);
        for _ in 0..count * PLACING_TRIES {
            let long = rng.random_range(least..=most);
            let short = long * rng.random_range(0.65..=1.0);
            let sides = if rng.random() { [long, short] } else { [short, long] };
            let [width, height] = sides.map(|side| (side.round() as u32).max(1));
            let x = rng.random_range(0..=self.width - width);
            let y = rng.random_range(0..=self.height - height);
            let bbox = [x, y, width, height].map(f64::from);
            let apart =
                |other: &Annotation| BBox::from_xywh(other.bbox).iou(BBox::from_xywh(bbox)) == 0.0;
            if annotations.iter().all(apart) {
                annotations.push(Annotation::new(bbox, rng.random_range(0..CLASSES.len())));
            }
            if annotations.len() == count {
                break;
            }
        }
        Record {
            size: Some(Size::new(self.width, self.height)),
            annotations,
            painted_from: Some(rng.random()),
            ..Record::new(id, format!("{id:06}.png").into())
        }
    }
}
