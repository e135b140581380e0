//! Networks that turn images into a pyramid of feature maps.

mod hgnet;
mod mobilenet;
mod presnet;
mod resnet;
mod rtdetr_options;
mod tiny;

pub use hgnet::{HgNetV2, HgNetV2Size};
pub use mobilenet::MobileNetV2;
pub use presnet::{PResNet, PResNetVariant};
use railkit_checkpoint::{Rule, Rules};
use railkit_nn::{Conv, Tensor};
pub use resnet::ResNet;
pub use rtdetr_options::FirstWeights;
pub use tiny::TinyNet;

use crate::Result;

/// The last feature maps of one resolution.
#[derive(Clone, Debug)]
pub struct Level {
    /// Input pixels per pixel of the maps.
    pub stride: usize,
    /// The maps.
    pub maps: Tensor,
}

/// The part of a network that all heads share.
pub trait Backbone: Send + Sync {
    /// Defines the network. Returns its levels, the finest first.
    fn levels(&self, images: &Tensor) -> Vec<Level>;

    /// Defines the classifier that the network is published with, on top of the last level.
    fn classify(&self, last: &Tensor, classes: usize) -> Tensor {
        last.average_pool().linear("fc", classes)
    }

    /// How published weights load into the network and its classifier.
    fn pretrained(&self) -> Option<Pretrained> {
        None
    }

    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Where a backbone's published weights are, and how their names become a model's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pretrained {
    /// The Hugging Face repository, the URL or the file with ImageNet weights, if these settings have any.
    pub repository: Option<String>,
    /// For [`railkit_checkpoint::transfer`]. They also serve other files of this backbone.
    pub rules: Rules,
    /// What the names of the backbone's tensors start with in the model.
    pub prefix: String,
    /// Tensors on top of the backbone, which load if a file has them and which it may lack.
    pub head: Vec<String>,
}

/// For a backbone without published weights, whose files have its own names.
impl Default for Pretrained {
    fn default() -> Self {
        Self::new(None, Rules::unwrapping())
    }
}

impl Pretrained {
    /// For a backbone that stands alone.
    pub fn new(repository: Option<String>, rules: Rules) -> Self {
        Self { repository, rules, prefix: String::new(), head: Vec::new() }
    }

    /// The same for a backbone that a model holds in `scope`, without its classifier.
    pub fn within(mut self, scope: &str) -> Self {
        let prefix = format!("{scope}.");
        self.rules.rename.extend(Rule::drop(r"^(fc|classifier)\."));
        self.rules.rename.push(Rule::prefix("", &prefix));
        Self { prefix: prefix + &self.prefix, ..self }
    }
}

/// A convolution and a norm, named like the members of a PyTorch `Sequential`.
pub(crate) fn conv_norm(x: &Tensor, name: impl std::fmt::Display, conv: Conv) -> Tensor {
    x.scope(name, |x| x.conv(0, conv).norm(1))
}
