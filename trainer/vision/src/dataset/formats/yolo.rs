//! YOLO text: one file of normalised boxes for each image.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::labelled::outlined;
use super::yolo_settings::Settings;
use crate::dataset::files::{self, Finder, has_extension, name_of, parent_of};
use crate::dataset::scan::{FileKind, Index, data_images, split_lists};
use crate::dataset::{Annotation, Dataset, Problem, ProblemKind, Record, Split};
use crate::image::codec;
use crate::{Error, Result, Size};

/// Coordinates are shares of the image; beyond this they are surely pixels.
const MAX_SHARE: f64 = 2.0;

/// Images with YOLO label files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Yolo {
    /// Folders of images, text files with one image's path a line, or images.
    pub images: Vec<PathBuf>,
    /// The class names, by index.
    pub names: Vec<String>,
    /// For pose labels: how many keypoints follow each box, and how many numbers each has.
    #[serde(default)]
    pub kpt_shape: Option<[usize; 2]>,
}

/// An image, and its label file if it has one.
pub(super) type Pair = (PathBuf, Option<PathBuf>);

impl Yolo {
    /// The settings for the images in some folders or lists.
    pub fn new(images: Vec<PathBuf>, names: Vec<String>) -> Self {
        Self { images, names, kpt_shape: None }
    }

    /// The splits that a `data.yaml` names. One for validation or test may be absent from the disk.
    pub fn from_data_yaml(file: &Path) -> Result<Vec<(Split, Self)>> {
        let Settings { names, kpt_shape, splits, .. } = Settings::read(file)?;
        let yolo = |(split, images)| (split, Self { images, names: names.clone(), kpt_shape });
        Ok(splits.into_iter().map(yolo).collect())
    }

    /// Reads the labels and each image's size. Images are numbered from 1, categories from 0.
    pub fn open(&self) -> Result<Dataset> {
        let pairs = with_usual_labels(self.list_images(&Index::new(Path::new(""), Vec::new()))?);
        let used = pairs.iter().filter_map(|(_, labels)| labels.as_ref()).collect();
        let orphans = self.orphans(&used)?;
        let mut dataset = self.read(self.images.first().map_or(Path::new(""), |p| p), pairs)?;
        dataset.problems.extend(orphans);
        Ok(dataset)
    }

    /// The images of all places. Those that a list has wrong are looked for in `index`.
    pub(super) fn list_images(&self, index: &Index) -> Result<Vec<PathBuf>> {
        let mut images = Vec::new();
        for place in &self.images {
            if place.is_dir() {
                images.extend(data_images(place)?);
            } else if files::is_image(place) {
                images.push(place.clone());
            } else {
                images.extend(split_lists::images(place, parent_of(place), index)?);
            }
        }
        Ok(images)
    }

    /// The files in the usual label folders that are not `used`.
    pub(super) fn orphans(&self, used: &HashSet<&PathBuf>) -> Result<Vec<Problem>> {
        let (mut finder, mut orphans) = (Finder::default(), Vec::new());
        let folders = self.images.iter().filter(|place| place.is_dir());
        for dir in folders.filter_map(|place| label_dir(place, &mut finder)) {
            let mut files = files::files_below(&dir, |_| true)?;
            files.retain(|file| has_extension(file, &["txt"]) && !used.contains(file));
            orphans.extend(files.iter().filter_map(|file| orphan(file, FileKind::of(file)?)));
        }
        Ok(orphans)
    }

    pub(super) fn read(&self, source: &Path, mut pairs: Vec<Pair>) -> Result<Dataset> {
        let mut problems = Vec::new();
        pairs.retain(|(image, _)| {
            let problem = files::undecodable(image);
            let is_decodable = problem.is_none();
            problems.extend(problem);
            is_decodable
        });
        let read = |(image, file): &Pair| {
            let problem = |kind, error| Problem::from_error(image, kind, error);
            let size = codec::measure(image, None, usize::MAX)
                .map_err(|error| problem(ProblemKind::BadImage, error))?;
            let annotations = file.as_ref().map(|file| self.read_labels(file, size)).transpose();
            Ok((size, annotations.map_err(|error| problem(ProblemKind::BadLabels, error))?))
        };
        let labels: Vec<Result<_, Problem>> = pairs.par_iter().map(read).collect();
        let mut records = Vec::new();
        for ((id, (image, _)), labels) in (1..).zip(pairs).zip(labels) {
            match labels {
                Err(problem) => problems.push(problem),
                Ok((size, annotations)) => {
                    let annotations = annotations.unwrap_or_else(|| {
                        let detail = "has no label file, so it counts as background";
                        problems.push(Problem::new(&image, ProblemKind::Unlabelled, detail));
                        Vec::new()
                    });
                    records.push(Record {
                        size: Some(size),
                        annotations,
                        in_shares: true,
                        ..Record::new(id, image)
                    });
                }
            }
        }
        Dataset::from_names(source, self.names.iter().cloned(), 0, records, problems)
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
        let (&class, rest) = numbers.split_first().ok_or("is empty")?;
        if class.fract() != 0.0 || !(0.0..self.names.len() as f64).contains(&class) {
            return Err(format!("class {class} is not among the {} names", self.names.len()));
        }
        let shares = self.coordinates(rest)?;
        if let Some(share) = shares.iter().find(|share| share.abs() > MAX_SHARE) {
            return Err(format!("{share} is no share of the image; divide pixels by its size"));
        }
        let extent = [size.width, size.height].map(f64::from);
        let in_pixels = |&[x, y]: &[f64; 2]| [x * extent[0], y * extent[1]];
        let points: Vec<_> = shares.as_chunks::<2>().0.iter().map(in_pixels).collect();
        let object = match points.as_slice() {
            &[[x, y], [w, h]] => Annotation::new([x - w / 2.0, y - h / 2.0, w, h], 0),
            corners => outlined(corners),
        };
        Ok(Annotation { class: class as usize, ..object })
    }

    /// The numbers of the box or polygon, without keypoints, a track's id or a confidence.
    fn coordinates<'a>(&self, numbers: &'a [f64]) -> Result<&'a [f64], String> {
        let count = numbers.len() + 1;
        let wrong = |wanted: &str| Err(format!("has {count} numbers, not {wanted}"));
        let Some((bbox, rest)) = numbers.split_at_checked(4) else {
            return wrong("`class x y width height`");
        };
        if let Some([points, each]) = self.kpt_shape {
            return match rest.len().checked_sub(points.saturating_mul(each)) {
                Some(0 | 1) => Ok(bbox),
                _ if rest.is_empty() => Ok(bbox),
                _ => wrong(&format!("a box and the {points} keypoints of `kpt_shape`")),
            };
        }
        // Without `kpt_shape`, keypoints show by their flags: no share of an image is 2.
        let (keypoints, spare) = rest.as_chunks::<3>();
        let flags = || keypoints.iter().map(|&[.., flag]| flag);
        let is_pose = spare.is_empty()
            && flags().all(|flag| [0.0, 1.0, 2.0].contains(&flag))
            && (flags().any(|flag| flag == 2.0) || numbers.len() % 2 == 1);
        match rest {
            _ if is_pose => Ok(bbox),
            [extra] if extra.fract() == 0.0 || (0.0..=1.0).contains(extra) => Ok(bbox),
            _ if rest.len().is_multiple_of(2) => Ok(numbers),
            [_, .., track] if track.fract() == 0.0 => Ok(&numbers[..numbers.len() - 1]),
            _ => wrong("`class x y width height`"),
        }
    }
}

/// Pairs each image with the label file in `labels` for `images`, or else beside it.
pub(super) fn with_usual_labels(images: Vec<PathBuf>) -> Vec<Pair> {
    let (mut finder, mut label_dirs) = (Finder::default(), HashMap::new());
    let pair = |image: PathBuf| {
        let dir = parent_of(&image);
        let usual = label_dirs.entry(dir.to_owned()).or_insert_with(|| label_dir(dir, &mut finder));
        let name = Path::new(image.file_name().unwrap_or_default()).with_extension("txt");
        let in_usual = usual.as_ref().and_then(|usual| finder.find_path(usual, &name));
        let labels = in_usual.or_else(|| finder.find_path(dir, &name));
        (image, labels)
    };
    images.into_iter().map(pair).collect()
}

/// The problem with a text file that no image uses, if it is a label file.
pub(super) fn orphan(file: &Path, kind: FileKind) -> Option<Problem> {
    match kind {
        FileKind::Blank => Some(Problem::new(file, ProblemKind::UnusedLabel, "has no image")),
        FileKind::YoloLabels => {
            let detail = "has no image; add it, or leave the labels out with --on-bad-file skip";
            Some(Problem::new(file, ProblemKind::Unexplained, detail))
        }
        _ => None,
    }
}

/// The folder's path with its last `images` changed to `labels`, if that exists.
fn label_dir(image_dir: &Path, finder: &mut Finder) -> Option<PathBuf> {
    let images = image_dir.ancestors().find(|dir| name_of(dir).eq_ignore_ascii_case("images"))?;
    let below = image_dir.strip_prefix(images).ok()?;
    let labels = finder.find(parent_of(images), "labels")?;
    finder.find_path(&labels, below).filter(|dir| dir.is_dir())
}
