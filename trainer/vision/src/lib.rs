#![doc = include_str!("../README.md")]

mod boxes;
pub mod dataset;
pub mod draw;
mod error;
pub mod eval;
mod image;
mod pipeline;
mod sample;
pub mod transform;

pub use self::boxes::{BBox, BoxFormat, Detection, Mapping, Object, Predictions};
pub use self::dataset::Dataset;
pub use self::dataset::category::Category;
pub use self::error::{Error, Result};
pub use self::image::codec::MAX_PIXELS;
pub use self::image::{Image, Interpolation, Size};
pub use self::pipeline::{Loading, Pipeline};
pub use self::sample::{Batch, Format, ImageInfo, Normalization, Pixels, Sample, Target};
pub use self::transform::Transform;
pub use self::transform::preparation::Preparation;
