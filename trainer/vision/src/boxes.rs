//! Boxes, and the labelled and detected objects that they enclose.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Size;

/// An upright rectangle in pixels. The image's first pixel covers (0, 0) to (1, 1).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BBox {
    /// The left edge.
    pub x0: f32,
    /// The top edge.
    pub y0: f32,
    /// The right edge.
    pub x1: f32,
    /// The bottom edge.
    pub y1: f32,
}

impl BBox {
    /// A box from its left, top, right and bottom edges.
    pub const fn new(x0: f32, y0: f32, x1: f32, y1: f32) -> Self {
        Self { x0, y0, x1, y1 }
    }

    /// A box from COCO's left, top, width and height.
    pub fn from_xywh([x, y, width, height]: [f64; 4]) -> Self {
        Self::new(x as f32, y as f32, (x + width) as f32, (y + height) as f32)
    }

    /// COCO's left, top, width and height.
    pub fn to_xywh(self) -> [f64; 4] {
        [self.x0, self.y0, self.width(), self.height()].map(f64::from)
    }

    /// The distance from the left edge to the right one.
    pub fn width(self) -> f32 {
        self.x1 - self.x0
    }

    /// The distance from the top edge to the bottom one.
    pub fn height(self) -> f32 {
        self.y1 - self.y0
    }

    /// The area, or zero if the edges have crossed.
    pub fn area(self) -> f32 {
        self.width().max(0.0) * self.height().max(0.0)
    }

    /// The middle, as `[x, y]`.
    pub fn center(self) -> [f32; 2] {
        [(self.x0 + self.x1) / 2.0, (self.y0 + self.y1) / 2.0]
    }

    /// The nearest box inside `frame`. It has no area if the two do not meet.
    pub fn clamp_to(self, frame: Self) -> Self {
        let x = |value: f32| value.max(frame.x0).min(frame.x1);
        let y = |value: f32| value.max(frame.y0).min(frame.y1);
        Self::new(x(self.x0), y(self.y0), x(self.x1), y(self.y1))
    }

    /// Intersection over union; zero if neither box has an area.
    pub fn iou(self, other: Self) -> f32 {
        let shared = self.clamp_to(other).area();
        if shared > 0.0 { shared / (self.area() + other.area() - shared) } else { 0.0 }
    }
}

impl From<Size> for BBox {
    fn from(size: Size) -> Self {
        Self::new(0.0, 0.0, size.width as f32, size.height as f32)
    }
}

/// How four numbers describe a box.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BoxFormat {
    /// Left, top, right and bottom.
    #[default]
    #[serde(alias = "XYXY")]
    Xyxy,
    /// Left, top, width and height.
    #[serde(alias = "XYWH")]
    Xywh,
    /// The centre, width and height.
    #[serde(alias = "CXCYWH")]
    Cxcywh,
}

impl BoxFormat {
    /// COCO's own comes first.
    pub(crate) const ALL: [Self; 3] = [Self::Xywh, Self::Xyxy, Self::Cxcywh];

    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Xywh => "left, top, width and height",
            Self::Xyxy => "corners",
            Self::Cxcywh => "centres and sizes",
        }
    }

    pub(crate) fn to_xywh(self, [a, b, c, d]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Xywh => [a, b, c, d],
            Self::Xyxy => [a, b, c - a, d - b],
            Self::Cxcywh => [a - c / 2.0, b - d / 2.0, c, d],
        }
    }
}

/// Takes a point to `point * scale + offset`. A flip has a negative scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapping {
    /// The factors for x and y.
    pub scale: [f32; 2],
    /// What is added to x and y after scaling.
    pub offset: [f32; 2],
}

impl Mapping {
    /// Leaves every point where it is.
    pub const IDENTITY: Self = Self { scale: [1.0; 2], offset: [0.0; 2] };

    /// From an image of one size to the same image at another.
    pub fn stretching(from: Size, to: Size) -> Self {
        let scale = [to.width as f32 / from.width as f32, to.height as f32 / from.height as f32];
        Self { scale, offset: [0.0; 2] }
    }

    /// Moves every point by `offset`.
    pub(crate) fn shifting(offset: [f32; 2]) -> Self {
        Self { offset, ..Self::IDENTITY }
    }

    /// This mapping followed by `next`.
    pub fn then(self, next: Self) -> Self {
        Self {
            scale: [0, 1].map(|i| self.scale[i] * next.scale[i]),
            offset: next.point(self.offset),
        }
    }

    /// The way back.
    pub fn inverse(self) -> Self {
        let scale = self.scale.map(f32::recip);
        Self { scale, offset: [0, 1].map(|i| -self.offset[i] * scale[i]) }
    }

    /// Where a point goes.
    pub fn point(self, point: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|i| point[i] * self.scale[i] + self.offset[i])
    }

    /// Where a box goes; a flip swaps its edges.
    pub fn bbox(self, bbox: BBox) -> BBox {
        let ([x0, y0], [x1, y1]) = (self.point([bbox.x0, bbox.y0]), self.point([bbox.x1, bbox.y1]));
        let (x0, x1) = if self.scale[0] < 0.0 { (x1, x0) } else { (x0, x1) };
        let (y0, y1) = if self.scale[1] < 0.0 { (y1, y0) } else { (y0, y1) };
        BBox::new(x0, y0, x1, y1)
    }
}

/// A labelled object in a training image.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// Where it is, in pixels of the image as it is now.
    pub bbox: BBox,
    /// The class index, counted from zero without gaps.
    pub class: usize,
    /// How much it counts in a loss: 1, or less after mixup and cutmix.
    pub weight: f32,
    /// Whether the box covers a group of objects.
    pub crowd: bool,
    /// Pascal VOC's mark for objects that are hard to recognise.
    pub difficult: bool,
    /// Its outline, as lists of `[x, y]` corners, if the data set was asked for outlines.
    pub polygons: Vec<Vec<[f32; 2]>>,
}

impl Object {
    /// An ordinary object of full weight.
    pub fn new(bbox: BBox, class: usize) -> Self {
        Self { bbox, class, weight: 1.0, crowd: false, difficult: false, polygons: Vec::new() }
    }
}

/// An object that a model found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// Where it is.
    pub bbox: BBox,
    /// The class index, counted from zero without gaps.
    pub class: usize,
    /// The confidence, from 0 to 1.
    pub score: f32,
}

impl Detection {
    /// A box with its class and score.
    pub fn new(bbox: BBox, class: usize, score: f32) -> Self {
        Self { bbox, class, score }
    }
}

/// What a model says about each image of a batch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Predictions {
    /// The objects found, in the batch's pixels.
    Detections(Vec<Vec<Detection>>),
    /// A score for each class.
    Classes(Vec<Vec<f32>>),
}
