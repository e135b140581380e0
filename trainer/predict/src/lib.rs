#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod filter;
mod fusion;
mod member;
mod prediction;
mod predictor;
mod selection;
mod tiling;

pub use error::{Error, Result};
pub use filter::Filter;
pub use prediction::{Prediction, most_likely, predict_stacked, predict_transformed};
pub use predictor::Predictor;
pub use railkit_checkpoint::Mode;
pub use railkit_components::builtin;
pub use railkit_components::weights::SavedModel;
pub use railkit_kernels::Device;
pub use railkit_registry::Registry;
pub use railkit_vision::{BBox, Category, Detection, Image, Size};
pub use selection::Selection;
pub use tiling::{Tiles, Tiling};
