//! One image of a data set, with its labels.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::paint::paint;
use crate::image::codec::{self, Header};
use crate::{BBox, Image, MAX_PIXELS, Mapping, Object, Result, Sample, Size, Target};

/// An object exactly as its file gives it. Evaluation uses these; training gets cleaned [`Object`]s.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Annotation {
    /// Left, top, width and height, in pixels of the image at its labelled [size](Record::size).
    pub bbox: [f64; 4],
    /// The area that decides whether it is small, medium or large.
    pub area: f64,
    /// The class index.
    pub class: usize,
    /// Whether the box covers a group of objects.
    pub crowd: bool,
    /// Pascal VOC's mark for objects that evaluation ignores.
    pub difficult: bool,
    /// Its outline, if that was asked for.
    pub polygons: Vec<Vec<[f32; 2]>>,
    /// Which of the data set's variants its file named, if not the class itself.
    pub(super) variant: Option<u32>,
}

impl Annotation {
    /// An ordinary object from its left, top, width and height.
    pub fn new(bbox: [f64; 4], class: usize) -> Self {
        let (area, polygons) = (bbox[2] * bbox[3], Vec::new());
        Self { bbox, area, class, crowd: false, difficult: false, polygons, variant: None }
    }
}

/// What becomes of the EXIF orientations of a data set's images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Exif {
    /// The sizes in the labels decide, once for the whole data set.
    #[default]
    Auto,
    /// Images are turned upright.
    Apply,
    /// Images stay as they are stored.
    Ignore,
}

impl std::str::FromStr for Exif {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "apply" => Ok(Self::Apply),
            "ignore" => Ok(Self::Ignore),
            _ => Err("expected auto, apply or ignore".to_owned()),
        }
    }
}

/// One image and its labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The id that results use.
    pub id: i64,
    /// The id as the labels write it, if that is text.
    pub text_id: Option<String>,
    /// The image file. For a generated image this is only a name.
    pub path: PathBuf,
    /// The size that boxes and results refer to: the labels' own, or else, once the file has been
    /// inspected, the image's. An image that was resized since has another [`Self::image_size`].
    pub size: Option<Size>,
    /// The objects in it.
    pub annotations: Vec<Annotation>,
    /// For classification, the class index of the whole image.
    pub class: Option<usize>,
    /// Which of the data set's variants its folder named, if not the class itself.
    pub(super) variant: Option<u32>,
    /// Whether the labels give shares of the image, so that `size` was measured and not labelled.
    pub(super) in_shares: bool,
    /// What the file's header said, once it has been inspected.
    pub(super) header: Option<Header>,
    /// What inspecting has decided; before that, each image is judged by its own labelled size.
    pub(super) exif: Exif,
    /// A hash of the image file, once it has been read.
    pub(super) digest: Option<u128>,
    /// The seed from which a generated image is painted.
    pub(super) painted_from: Option<u64>,
}

impl Record {
    /// An image file without labels.
    pub fn new(id: i64, path: PathBuf) -> Self {
        Self {
            id,
            text_id: None,
            path,
            size: None,
            annotations: Vec::new(),
            class: None,
            variant: None,
            in_shares: false,
            header: None,
            exif: Exif::Auto,
            digest: None,
            painted_from: None,
        }
    }

    /// The image at its own size, turned as the data set's boxes need it.
    pub fn image(&self) -> Result<Image> {
        self.image_within(MAX_PIXELS)
    }

    fn image_within(&self, max_pixels: usize) -> Result<Image> {
        match (self.painted_from, self.size) {
            (Some(seed), Some(size)) => {
                paint(seed, size, self.annotations.iter().map(|one| (one.bbox, one.class)))
            }
            _ => codec::decode(&self.path, max_pixels, |header| self.is_upright(header)),
        }
    }

    fn is_upright(&self, header: Header) -> bool {
        match self.exif {
            Exif::Auto => header.is_labelled_upright(self.size),
            decided => decided == Exif::Apply,
        }
    }

    /// The size of [`Self::image`] once the file has been inspected, and the labelled size before.
    pub fn image_size(&self) -> Option<Size> {
        let shown =
            |header: Header| if self.is_upright(header) { header.upright() } else { header.stored };
        self.header.map(shown).or(self.size)
    }

    /// For an inspected image that EXIF turns or mirrors, whether that is applied or ignored.
    pub fn exif(&self) -> Option<Exif> {
        self.header.is_some_and(Header::is_oriented).then_some(self.exif)
    }

    /// The labels to train on, for the image at `size`: boxes are scaled from the labelled size and
    /// cut to the frame, and those without area go.
    pub fn target(&self, size: Size) -> Target {
        let mapping = Mapping::stretching(self.size.unwrap_or(size), size);
        let moved =
            |polygon: &Vec<_>| polygon.iter().map(|&corner| mapping.point(corner)).collect();
        let object = |annotation: &Annotation| {
            let bbox = mapping.bbox(BBox::from_xywh(annotation.bbox)).clamp_to(size.into());
            Object {
                crowd: annotation.crowd,
                difficult: annotation.difficult,
                polygons: annotation.polygons.iter().map(moved).collect(),
                ..Object::new(bbox, annotation.class)
            }
        };
        Target {
            objects: self.annotations.iter().map(object).filter(|o| o.bbox.area() > 0.0).collect(),
            classes: self.class.map(|class| (class, 1.0)).into_iter().collect(),
        }
    }

    /// The image with its labels, from which detections return to the labels' own pixels.
    pub(crate) fn sample(&self, index: usize, max_pixels: usize) -> Result<Sample> {
        let image = self.image_within(max_pixels)?;
        let (labelled, size) = (self.size.unwrap_or(image.size()), image.size());
        let mut sample = Sample::new(image, self.id, index, self.target(size));
        sample.info.original_size = labelled;
        sample.info.mapping = Mapping::stretching(labelled, size);
        Ok(sample)
    }
}
