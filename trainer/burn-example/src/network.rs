//! An ordinary burn module, which knows nothing of railkit.

use burn::module::Module;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{LayerNorm, LayerNormConfig, Linear, LinearConfig};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Tensor};

#[derive(Module, Debug)]
pub struct Network {
    backbone: Backbone,
    encoder: Encoder,
    head: Linear,
}

#[derive(Module, Debug)]
struct Backbone {
    conv: Conv2d,
    norm: LayerNorm,
}

#[derive(Module, Debug)]
struct Encoder {
    proj: Linear,
}

impl Network {
    pub fn new(device: &Device) -> Self {
        Self {
            backbone: Backbone {
                conv: Conv2dConfig::new([3, 4], [3, 3]).with_bias(false).init(device),
                norm: LayerNormConfig::new(4).init(device),
            },
            encoder: Encoder { proj: LinearConfig::new(4, 6).init(device) },
            head: LinearConfig::new(6, 3).init(device),
        }
    }

    pub fn logits(&self, pictures: Tensor<4>) -> Tensor<2> {
        let maps = relu(self.backbone.conv.forward(pictures));
        let features = self.backbone.norm.forward(maps.mean_dims(&[2, 3]).flatten::<2>(1, 3));
        self.head.forward(self.encoder.proj.forward(features).tanh())
    }
}
