//! Detection and classification data sets, image transforms and COCO evaluation.

mod batch;
mod boxes;
mod picture;

pub use batch::{Batch, ImageInfo, Normalization, Pixels, Target};
pub use boxes::{BBox, Category, Detection, Mapping, Object};
pub use picture::{Image, Size};
