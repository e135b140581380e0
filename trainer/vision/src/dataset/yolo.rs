//! YOLO text: a `data.yaml`, and one file of normalised boxes for each image.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::files::{self, Finder, name_of, parent_of};
use super::{Annotation, Dataset, Problem, ProblemKind, Record, Split};
use crate::{Error, Result, Size, codec};

/// Coordinates are shares of the image; beyond this they are surely pixels.
const MAX_SHARE: f64 = 2.0;
const MAX_CLASSES: usize = 1_000_000;

/// Images with YOLO label files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Yolo {
    /// Folders of images, or text files with one image's path a line.
    pub images: Vec<PathBuf>,
    /// The class names, by index.
    pub names: Vec<String>,
}

#[derive(Deserialize)]
struct DataYaml {
    path: Option<String>,
    train: Option<Words>,
    #[serde(alias = "valid")]
    val: Option<Words>,
    test: Option<Words>,
    names: Option<Words>,
    nc: Option<usize>,
}

impl Yolo {
    /// The settings for the images in some folders or lists.
    pub fn new(images: Vec<PathBuf>, names: Vec<String>) -> Self {
        Self { images, names }
    }

    /// The splits that a `data.yaml` names. One for validation or test may be absent from the disk.
    pub fn from_data_yaml(file: &Path) -> Result<Vec<(Split, Self)>> {
        let fault = |cause: String| Error::file(file, cause);
        let data: DataYaml =
            serde_saphyr::from_str(&files::read_text(file)?).map_err(|e| fault(e.to_string()))?;
        let names = match (data.names, data.nc) {
            (Some(Words(names)), Some(nc)) if nc != names.len() => {
                return Err(fault(format!("`nc` is {nc}, but there are {} `names`", names.len())));
            }
            (Some(Words(names)), _) => names,
            (None, Some(nc @ ..=MAX_CLASSES)) => (0..nc).map(|class| class.to_string()).collect(),
            _ => return Err(fault(format!("needs `names`, or an `nc` of at most {MAX_CLASSES}"))),
        };
        let (here, mut finder) = (parent_of(file), Finder::default());
        let root = data.path.and_then(|path| finder.find(here, &path));
        let mut locate = |name: &String| {
            // Roboflow writes `../train/images` for `train/images`, so the near reading goes first.
            let near = name.trim_start_matches("../");
            (root.as_ref().and_then(|root| finder.find(root, name)))
                .or_else(|| finder.find(here, near))
                .or_else(|| finder.find_moved(here, name))
                .ok_or_else(|| fault(format!("names {name:?}, which does not exist")))
        };
        let mut splits = Vec::new();
        for (split, places) in Split::ALL.into_iter().zip([data.train, data.val, data.test]) {
            let Some(Words(places)) = places else { continue };
            match places.iter().map(&mut locate).collect() {
                Ok(images) => splits.push((split, Self::new(images, names.clone()))),
                Err(error) if split == Split::Train => return Err(error),
                Err(error) => tracing::warn!("no {split} split: {error}"),
            }
        }
        Ok(splits)
    }

    /// Reads the labels and each image's size. Images are numbered from 1, categories from 0.
    pub fn open(&self) -> Result<Dataset> {
        let mut finder = Finder::default();
        let (mut images, mut label_dirs) = (Vec::new(), BTreeSet::new());
        for place in &self.images {
            if place.is_dir() {
                images.extend(files::image_files(place)?);
                label_dirs.extend(label_dir(place, &mut finder));
                continue;
            }
            let here = parent_of(place);
            let locate = |line: &String| finder.find_moved(here, line).unwrap_or(here.join(line));
            images.extend(files::read_lines(place)?.iter().map(locate));
        }
        let sizes: Vec<_> =
            images.par_iter().map(|i| codec::measure(i, None, usize::MAX)).collect();

        let (mut records, mut problems, mut used) = (Vec::new(), Vec::new(), HashSet::new());
        for ((id, image), size) in (1..).zip(images).zip(sizes) {
            let stem = name_of(&image.with_extension(""));
            let dirs = [label_dir(parent_of(&image), &mut finder), Some(parent_of(&image).into())];
            let file = dirs.iter().flatten().find_map(|dir| finder.find_stem(dir, &stem, &["txt"]));
            used.extend(file.clone());
            let labels = size.map_err(|error| (ProblemKind::BadImage, error)).and_then(|size| {
                let annotations =
                    file.as_ref().map(|file| self.read_labels(file, size)).transpose();
                Ok((size, annotations.map_err(|error| (ProblemKind::BadLabels, error))?))
            });
            match labels {
                Err((kind, error)) => problems.push(Problem::from_error(&image, kind, error)),
                Ok((size, annotations)) => {
                    let annotations = annotations.unwrap_or_else(|| {
                        let detail = "has no label file, so it counts as background";
                        problems.push(Problem::new(&image, ProblemKind::Unlabelled, detail));
                        Vec::new()
                    });
                    records.push(Record {
                        size: Some(size),
                        annotations,
                        ..Record::new(id, image)
                    });
                }
            }
        }
        for dir in label_dirs {
            let orphan = |file: &&PathBuf| !used.contains(*file) && name_of(file) != "classes.txt";
            for file in files::files_below(&dir, &["txt"])?.iter().filter(orphan) {
                problems.push(Problem::new(file, ProblemKind::UnusedLabel, "has no image"));
            }
        }
        let source = self.images.first().cloned().unwrap_or_default();
        Dataset::from_names(&source, self.names.iter().cloned(), 0, records, problems)
    }

    fn read_labels(&self, file: &Path, size: Size) -> Result<Vec<Annotation>> {
        let text = files::read_text(file)?.replace("\r\n", "\n");
        let lines = (1..).zip(text.split(['\n', '\r'])).filter(|(_, line)| !line.trim().is_empty());
        let parse = |(number, line)| {
            self.parse(line, size)
                .map_err(|cause| Error::file(file, format!("line {number}: {cause}")))
        };
        lines.map(parse).collect()
    }

    /// A class, then a box's centre and size or a polygon's corners.
    fn parse(&self, line: &str, size: Size) -> Result<Annotation, String> {
        let numbers: Vec<f64> =
            line.split_whitespace().map(files::parse_number).collect::<Result<_, _>>()?;
        let (&class, shares) = numbers.split_first().ok_or("is empty")?;
        if class.fract() != 0.0 || !(0.0..self.names.len() as f64).contains(&class) {
            return Err(format!("class {class} is not among the {} names", self.names.len()));
        }
        if let Some(share) = shares.iter().find(|share| share.abs() > MAX_SHARE) {
            return Err(format!("{share} is no share of the image; divide pixels by its size"));
        }
        let extent = [size.width, size.height].map(f64::from);
        let in_pixels = |[x, y]: [f64; 2]| [x * extent[0], y * extent[1]];
        match shares.as_chunks::<2>() {
            (&[center, sides], []) => {
                let ([x, y], [w, h]) = (in_pixels(center), in_pixels(sides));
                Ok(Annotation::new([x - w / 2.0, y - h / 2.0, w, h], class as usize))
            }
            (corners @ [_, _, _, ..], []) => {
                let corners = corners.iter().copied().map(in_pixels);
                let edge = |axis: usize, pick: fn(f64, f64) -> f64| {
                    corners.clone().map(|corner| corner[axis]).reduce(pick).unwrap_or(0.0)
                };
                let (x, y) = (edge(0, f64::min), edge(1, f64::min));
                let bbox = [x, y, edge(0, f64::max) - x, edge(1, f64::max) - y];
                let polygons = vec![corners.map(|corner| corner.map(|v| v as f32)).collect()];
                Ok(Annotation { polygons, ..Annotation::new(bbox, class as usize) })
            }
            _ => Err(format!("has {} numbers, not `class x y width height`", numbers.len())),
        }
    }
}

/// The folder's path with its last `images` changed to `labels`, if that exists.
fn label_dir(image_dir: &Path, finder: &mut Finder) -> Option<PathBuf> {
    let images = image_dir.ancestors().find(|dir| name_of(dir).eq_ignore_ascii_case("images"))?;
    let below = image_dir.strip_prefix(images).ok()?;
    Some(finder.find(parent_of(images), "labels")?.join(below)).filter(|dir| dir.is_dir())
}

/// One word, a list of them, or a map from their places in the list.
struct Words(Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;
        impl<'de> Visitor<'de> for Forms {
            type Value = Vec<String>;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a text, a list, or a map from indices")
            }
            fn visit_str<E>(self, word: &str) -> Result<Self::Value, E> {
                Ok(vec![word.to_owned()])
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                let mut words =
                    BTreeMap::<String, String>::deserialize(MapAccessDeserializer::new(map))?;
                let count = words.len();
                let gap = |index| serde::de::Error::custom(format!("index {index} is missing"));
                let word =
                    |index: usize| words.remove(&index.to_string()).ok_or_else(|| gap(index));
                (0..count).map(word).collect()
            }
        }
        deserializer.deserialize_any(Forms).map(Self)
    }
}
