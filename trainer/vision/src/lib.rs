#![doc = include_str!("../README.md")]

mod batch;
mod boxes;
mod category;
mod codec;
pub mod dataset;
pub mod draw;
mod error;
pub mod eval;
mod fields;
mod message;
mod picture;
mod pipeline;
mod preparation;
mod sample;
mod source;
pub mod transform;

pub use batch::{Batch, ImageInfo, Normalization, Pixels, Target};
pub use boxes::{BBox, Detection, Mapping, Object, Predictions};
pub use category::Category;
pub use codec::MAX_PIXELS;
pub use dataset::Dataset;
pub use error::{Error, Result};
pub use picture::{Image, Interpolation, Size};
pub use pipeline::Pipeline;
pub use preparation::Preparation;
pub use sample::{BoxFormat, Format, Sample};
pub use source::Loading;
pub use transform::Transform;
