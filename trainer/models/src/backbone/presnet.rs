//! PaddleDetection's ResNet, with the names that RT-DETR gives its tensors.

use railkit_nn::{Conv, Norm, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resnet::{DEPTHS, stage_blocks};
use super::rtdetr_options::{FirstWeights, RTDETR_RELEASE, check_return_idx, returned, stage};
use super::{Backbone, Level, Pretrained};
use crate::error::{among, within};
use crate::{Activation, Result};

/// RT-DETR's ResNet, by default with the deep stem and the pooled shortcuts of ResNet-D.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PResNet {
    /// 18, 34, 50 or 101.
    pub depth: usize,
    /// Which of ResNet's refinements it has.
    pub variant: PResNetVariant,
    /// How many of the four stages it has.
    pub num_stages: usize,
    /// The stages whose results it passes on, counted from 0.
    pub return_idx: Vec<usize>,
    /// The activation.
    pub act: Activation,
    /// Leaves the parameters of the stem and of this many stages out of training; -1 trains all.
    pub freeze_at: i32,
    /// Whether all norms keep their scale, shift and statistics.
    pub freeze_norm: bool,
    /// Its first weights.
    pub pretrained: FirstWeights,
    /// A folder that may hold the published weights already.
    pub local_model_dir: Option<String>,
}

/// The variants of "Bag of Tricks for Image Classification". Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PResNetVariant {
    /// The original.
    A,
    /// A bottleneck strides in its 3x3 convolution.
    B,
    /// The stem is three 3x3 convolutions.
    C,
    /// A shortcut strides by pooling.
    D,
}

impl Default for PResNet {
    fn default() -> Self {
        Self {
            depth: 50,
            variant: PResNetVariant::D,
            num_stages: 4,
            return_idx: vec![0, 1, 2, 3],
            act: Activation::Relu,
            freeze_at: -1,
            freeze_norm: true,
            pretrained: FirstWeights::Published(false),
            local_model_dir: None,
        }
    }
}

fn conv_norm(x: &Tensor, name: &str, conv: Conv, norm: Norm) -> Tensor {
    x.scope(name, |x| x.conv("conv", conv).norm_with("norm", norm))
}

/// The mean of each 2x2 pixels. A last odd row or column is averaged by itself.
fn halved(x: &Tensor) -> Tensor {
    let sums = [1, 2].into_iter().fold(x.clone(), |mut x, axis| {
        if x.size(axis) % 2 == 1 {
            x = Tensor::cat(&[&x, &x.narrow(axis, x.size(axis) - 1, 1)], axis);
        }
        let mut pairs = x.shape().to_vec();
        pairs.splice(axis as usize..=axis as usize, [x.size(axis) / 2, 2]);
        x.reshape(&pairs).sum(axis + 1)
    });
    sums * 0.25
}

impl PResNet {
    fn stem(&self, images: &Tensor, norm: Norm) -> Tensor {
        let layers = match self.variant >= PResNetVariant::C {
            true => vec![Conv::new(32, 3).stride(2), Conv::new(32, 3), Conv::new(64, 3)],
            false => vec![Conv::new(64, 7).stride(2)],
        };
        let x = (1..).zip(layers).fold(images.clone(), |x, (number, conv)| {
            self.act.apply(&conv_norm(&x, &format!("conv1.conv1_{number}"), conv, norm))
        });
        x.max_pool(3, 2, 1)
    }

    fn block(&self, x: &Tensor, width: usize, stride: usize, is_first: bool, norm: Norm) -> Tensor {
        let layer = |x: &Tensor, name, conv| self.act.apply(&conv_norm(x, name, conv, norm));
        let y = if self.depth < 50 {
            let y = layer(x, "branch2a", Conv::new(width, 3).stride(stride));
            conv_norm(&y, "branch2b", Conv::new(width, 3), norm)
        } else {
            let strides = if self.variant == PResNetVariant::A { [stride, 1] } else { [1, stride] };
            let y = layer(x, "branch2a", Conv::new(width, 1).stride(strides[0]));
            let y = layer(&y, "branch2b", Conv::new(width, 3).stride(strides[1]));
            conv_norm(&y, "branch2c", Conv::new(4 * width, 1), norm)
        };
        let projection = Conv::new(y.dims().c, 1);
        let shortcut = match (is_first, self.variant, stride) {
            (false, ..) => x.clone(),
            (true, PResNetVariant::D, 2) => conv_norm(&halved(x), "short.conv", projection, norm),
            (true, ..) => conv_norm(x, "short", projection.stride(stride), norm),
        };
        self.act.apply(&(y + shortcut))
    }
}

impl Backbone for PResNet {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        let blocks = stage_blocks(self.depth);
        let mut x =
            stage(images, self.freeze_at >= 0, self.freeze_norm, |x, norm| self.stem(x, norm));
        let stages = blocks.into_iter().take(self.num_stages).enumerate().map(|(index, blocks)| {
            for block in 0..blocks {
                let stride = if index > 0 && block == 0 { 2 } else { 1 };
                x = stage(&x, (index as i32) < self.freeze_at, self.freeze_norm, |x, norm| {
                    x.scope(format_args!("res_layers.{index}.blocks.{block}"), |x| {
                        self.block(x, 64 << index, stride, block == 0, norm)
                    })
                });
            }
            x.clone()
        });
        returned(stages.collect(), &self.return_idx)
    }

    fn pretrained(&self) -> Option<Pretrained> {
        let training = match self.depth {
            50 => "ssld_v2_",
            101 => "ssld_",
            _ => "",
        };
        let file = format!("ResNet{}_vd_{training}pretrained_from_paddle.pth", self.depth);
        Some(self.pretrained.locate(RTDETR_RELEASE, &file, self.local_model_dir.as_deref()))
    }

    fn check(&self) -> Result<()> {
        among("depth", self.depth, &DEPTHS)?;
        within("num_stages", self.num_stages, 1..=4)?;
        check_return_idx(&self.return_idx, self.num_stages)
    }
}
