use railkit_nn::{Conv, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Backbone, Level, conv_norm};
use crate::Result;
use crate::error::{among, within};

/// A small residual network that trains from scratch in seconds. After a stem, each stage halves
/// the resolution and doubles the channels.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TinyNet {
    /// The stem's channels.
    pub width: usize,
    /// The number of stages.
    pub stages: usize,
    /// The residual convolutions in each stage.
    pub blocks: usize,
    /// 2, or 1 for very small images.
    pub stem_stride: usize,
}

impl Default for TinyNet {
    fn default() -> Self {
        Self { width: 16, stages: 3, blocks: 1, stem_stride: 2 }
    }
}

impl Backbone for TinyNet {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        let mut x =
            conv_norm(images, "stem", Conv::new(self.width, 3).stride(self.stem_stride)).relu();
        let mut levels = vec![Level { stride: self.stem_stride, maps: x.clone() }];
        for stage in 1..=self.stages {
            let conv = Conv::new(self.width << stage, 3);
            x = x.scope(format!("stage{stage}"), |x| {
                let halved = conv_norm(x, 0, conv.stride(2)).relu();
                (1..=self.blocks).fold(halved, |x, block| conv_norm(&x, block, conv).add(&x).relu())
            });
            levels.push(Level { stride: self.stem_stride << stage, maps: x.clone() });
        }
        levels
    }

    fn check(&self) -> Result<()> {
        within("stages", self.stages, 1..=6)?;
        within("width", self.width, 1..=4096 >> self.stages)?;
        within("blocks", self.blocks, 0..=32)?;
        among("stem_stride", self.stem_stride, &[1, 2])
    }
}
