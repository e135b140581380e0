//! The form in which a sample's arrays are wanted.

use crate::{BBox, BoxFormat, Size};

/// The form in which the pipeline asks for its arrays.
///
/// Transforms such as `ConvertBoxes` only note the form here, so every other transform sees
/// corners in pixels wherever it stands in the list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Format {
    /// What a box's four numbers are.
    pub boxes: BoxFormat,
    /// Whether they are shares of the image's size.
    pub normalized: bool,
    /// The number of rows to which lists of objects are padded or cut.
    pub rows: Option<usize>,
    /// Whether the image is laid out as `[channel, row, column]`.
    pub channels_first: bool,
    /// Whether the `im_info` field counts the padding.
    pub padded_info: bool,
    /// Whether the `gt_class` field counts from 1, leaving 0 to the background.
    pub background: bool,
}

impl Format {
    /// The four numbers for a box in an image of `size`.
    pub fn bbox(&self, bbox: BBox, size: Size) -> [f32; 4] {
        let [x, y] = bbox.center();
        let numbers = match self.boxes {
            BoxFormat::Xyxy => [bbox.x0, bbox.y0, bbox.x1, bbox.y1],
            BoxFormat::Xywh => [bbox.x0, bbox.y0, bbox.width(), bbox.height()],
            BoxFormat::Cxcywh => [x, y, bbox.width(), bbox.height()],
        };
        let unit = if self.normalized { [size.width, size.height] } else { [1, 1] };
        std::array::from_fn(|i| numbers[i] / unit[i % 2] as f32)
    }
}
