use railkit_checkpoint::Rules;
use railkit_nn::{Conv, Freeze, Init, Norm, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Backbone, Level, Pretrained, conv_norm};
use crate::Result;
use crate::error::{among, within};

pub(super) const DEPTHS: [usize; 4] = [18, 34, 50, 101];

/// The number of blocks in each stage.
pub(super) fn stage_blocks(depth: usize) -> [usize; 4] {
    match depth {
        18 => [2, 2, 2, 2],
        101 => [3, 4, 23, 3],
        _ => [3, 4, 6, 3],
    }
}

/// ResNet, with the layers and names of timm and torchvision.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ResNet {
    /// 18, 34, 50 or 101.
    pub depth: usize,
    /// Leaves the stem and this many of the four stages out of training; -1 trains everything.
    pub freeze_at: i32,
    /// Whether all norms keep their scale, shift and statistics, which suits very small batches.
    pub freeze_norm: bool,
}

impl Default for ResNet {
    fn default() -> Self {
        Self::new(18)
    }
}

fn conv(filters: usize, kernel: usize, stride: usize) -> Conv {
    Conv::new(filters, kernel).stride(stride).init(Init::KaimingFanOut)
}

impl ResNet {
    /// The network of this depth, with everything trained.
    pub fn new(depth: usize) -> Self {
        Self { depth, freeze_at: -1, freeze_norm: false }
    }

    fn block(&self, x: &Tensor, width: usize, stride: usize) -> Tensor {
        // As in timm, a block starts as the identity, unless its norms can never leave that state.
        let last = Norm::default().gain(if self.freeze_norm { 1.0 } else { 0.0 });
        let y = if self.depth < 50 {
            let y = x.conv("conv1", conv(width, 3, stride)).norm("bn1").relu();
            y.conv("conv2", conv(width, 3, 1)).norm_with("bn2", last)
        } else {
            let y = x.conv("conv1", conv(width, 1, 1)).norm("bn1").relu();
            let y = y.conv("conv2", conv(width, 3, stride)).norm("bn2").relu();
            y.conv("conv3", conv(4 * width, 1, 1)).norm_with("bn3", last)
        };
        if stride == 1 && x.dims().c == y.dims().c {
            y.add(x).relu()
        } else {
            y.add(conv_norm(x, "downsample", conv(y.dims().c, 1, stride))).relu()
        }
    }

    /// Stage 0 is the stem.
    fn freeze(&self, stage: usize) -> Freeze {
        match (stage as i32 <= self.freeze_at, self.freeze_norm) {
            (true, _) => Freeze::Everything,
            (false, true) => Freeze::Norms,
            (false, false) => Freeze::Nothing,
        }
    }
}

impl Backbone for ResNet {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        let blocks = stage_blocks(self.depth);
        let stem =
            images.freezing(self.freeze(0), |x| x.conv("conv1", conv(64, 7, 2)).norm("bn1").relu());
        let mut x = stem.max_pool(3, 2, 1);
        let mut levels = vec![Level { stride: 2, maps: stem }];
        for (stage, blocks) in (1..).zip(blocks) {
            for block in 0..blocks {
                let stride = if stage > 1 && block == 0 { 2 } else { 1 };
                x = x.freezing(self.freeze(stage), |x| {
                    x.scope(format!("layer{stage}.{block}"), |x| self.block(x, 32 << stage, stride))
                });
            }
            levels.push(Level { stride: 2 << stage, maps: x.clone() });
        }
        levels
    }

    fn pretrained(&self) -> Option<Pretrained> {
        let repository = Some(format!("timm/resnet{}.a1_in1k", self.depth));
        Some(Pretrained::new(repository, Rules::unwrapping()))
    }

    fn check(&self) -> Result<()> {
        among("depth", self.depth, &DEPTHS)?;
        within("freeze_at", self.freeze_at, -1..=4)
    }
}
