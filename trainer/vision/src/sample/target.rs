//! An image's labels, and the way back to its own pixels.

use crate::{BBox, Mapping, Object, Size};

/// Which image this is, and what has happened to its geometry.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ImageInfo {
    /// The data set's own id for the image.
    pub id: i64,
    /// The image's place in its data set.
    pub index: usize,
    /// The image's size before any transform. In a data set, this is the size that its labels give.
    pub original_size: Size,
    /// From original pixels to present ones, through every resize, crop, flip and border.
    pub mapping: Mapping,
}

impl ImageInfo {
    /// An image that nothing has touched yet.
    pub fn new(id: i64, index: usize, original_size: Size) -> Self {
        Self { id, index, original_size, mapping: Mapping::IDENTITY }
    }

    /// Takes a box in the network's pixels back to the original image, and cuts it to that frame.
    pub fn to_original(&self, bbox: BBox) -> BBox {
        self.mapping.inverse().bbox(bbox).clamp_to(self.original_size.into())
    }
}

/// What a network should say about one image.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Target {
    /// The objects. Their boxes are always corners in present pixels, whatever format was asked for.
    pub objects: Vec<Object>,
    /// For classification, `(class index, weight)`: one of weight 1, or several after mixing.
    pub classes: Vec<(usize, f32)>,
}

impl Target {
    /// A detector reads the objects, and a classifier the classes.
    pub fn new(objects: Vec<Object>, classes: Vec<(usize, f32)>) -> Self {
        Self { objects, classes }
    }

    /// Whether it has neither an object nor a class.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.classes.is_empty()
    }
}
