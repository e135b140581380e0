#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod backbone;
mod centernet;
mod classifier;
mod error;
#[cfg(feature = "onnx")]
mod export;
mod parts;
mod staging;
mod state_dict;
mod task;
#[cfg(feature = "train")]
mod training;

pub use backbone::{Backbone, Level, MobileNetV2, Pretrained, ResNet, TinyNet};
pub use centernet::{CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings};
pub use classifier::{Classifier, CrossEntropyCriterion, SoftmaxPostprocessor};
pub use error::{Error, Result};
#[cfg(feature = "onnx")]
pub use export::Export;
pub use parts::{Architecture, Criterion, Loss, Postprocessor};
pub use railkit_nn::{Precision, Profile};
pub use railkit_vision::Predictions;
pub use staging::Staging;
pub use task::{Runtime, VisionTask};
