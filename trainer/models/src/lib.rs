#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod activation;
mod backbone;
pub mod boxes;
mod centernet;
mod classifier;
mod detr;
mod error;
#[cfg(feature = "onnx")]
mod export;
mod gradients;
pub mod loss;
mod parts;
pub mod rtdetr;
mod state_dict;
mod task;
#[cfg(feature = "train")]
mod training;

pub use activation::Activation;
pub use backbone::{
    Backbone, FirstWeights, HgNetV2, HgNetV2Size, Level, MobileNetV2, PResNet, PResNetVariant,
    Pretrained, ResNet, TinyNet,
};
pub use centernet::{CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings};
pub use classifier::{Classifier, CrossEntropyCriterion, SoftmaxPostprocessor};
pub use detr::{Detr, DetrCriterion, DetrPostprocessor, DetrSettings};
pub use error::{Error, Result};
#[cfg(feature = "onnx")]
pub use export::Export;
pub use parts::{
    Architecture, Criterion, Decoded, IMAGE_SIZES, LossTerms, Postprocessor, TrainingInput,
    TrainingStep,
};
pub use railkit_nn::{Precision, Profile};
pub use railkit_vision::Predictions;
pub use task::{Runtime, VisionTask};
