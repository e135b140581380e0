//! HGNetv2. Its blocks chain a few narrow layers, and then merge the input with all their results.

use std::fmt::Display;

use railkit_nn::{Conv, Init, Norm, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rtdetr_options::{FirstWeights, RTDETR_RELEASE, check_return_idx, returned, stage};
use super::{Backbone, Level, Pretrained};
use crate::Result;

const DFINE_RELEASE: &str = "https://github.com/Peterande/storage/releases/download/dfinev1.0";

/// The backbone of D-FINE and DEIM, and of the largest RT-DETRs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HgNetV2 {
    /// The size.
    pub name: HgNetV2Size,
    /// Whether a learnt scale and shift follow each ReLU.
    pub use_lab: bool,
    /// The stages whose results it passes on, counted from 0.
    pub return_idx: Vec<usize>,
    /// From 0 on, the stem's parameters are left out of training. By default 0, or -1 for L, X and H.
    pub freeze_at: Option<i32>,
    /// If false, so are the stages up to `freeze_at`. L, X and H always freeze those before it.
    pub freeze_stem_only: bool,
    /// Whether all norms keep their scale, shift and statistics. By default true, but not for L, X and H.
    pub freeze_norm: Option<bool>,
    /// Its first weights. By default the published ones, but random ones for L, X and H.
    pub pretrained: Option<FirstWeights>,
    /// A folder that may hold the published weights already.
    pub local_model_dir: Option<String>,
}

/// B0 to B6 are D-FINE's. L, X and H are B4, B5 and B6 with RT-DETR's names and defaults.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HgNetV2Size {
    B0,
    B1,
    B2,
    B3,
    B4,
    B5,
    B6,
    L,
    X,
    H,
}

struct Widths {
    /// Within the stem, and after it.
    stem: [usize; 2],
    /// Of the first stage's layers. Each stage doubles it.
    layer: usize,
    /// After each stage.
    stages: [usize; 4],
    blocks: [usize; 4],
    layers_per_block: usize,
}

impl HgNetV2Size {
    fn widths(self) -> Widths {
        let (stem, layer, stages, blocks, layers_per_block) = match self {
            Self::B0 => ([16, 16], 16, [64, 256, 512, 1024], [1, 1, 2, 1], 3),
            Self::B1 => ([24, 32], 24, [64, 256, 512, 1024], [1, 1, 2, 1], 3),
            Self::B2 => ([24, 32], 32, [96, 384, 768, 1536], [1, 1, 3, 1], 4),
            Self::B3 => ([24, 32], 32, [128, 512, 1024, 2048], [1, 1, 3, 1], 5),
            Self::B4 | Self::L => ([32, 48], 48, [128, 512, 1024, 2048], [1, 1, 3, 1], 6),
            Self::B5 | Self::X => ([32, 64], 64, [128, 512, 1024, 2048], [1, 2, 5, 2], 6),
            Self::B6 | Self::H => ([48, 96], 96, [192, 512, 1024, 2048], [2, 3, 6, 3], 6),
        };
        Widths { stem, layer, stages, blocks, layers_per_block }
    }

    fn is_of_rtdetr(self) -> bool {
        matches!(self, Self::L | Self::X | Self::H)
    }
}

impl Default for HgNetV2 {
    fn default() -> Self {
        Self {
            name: HgNetV2Size::B0,
            use_lab: false,
            return_idx: vec![1, 2, 3],
            freeze_at: None,
            freeze_stem_only: true,
            freeze_norm: None,
            pretrained: None,
            local_model_dir: None,
        }
    }
}

/// The layers of one stage, or of the stem.
struct Layers<'a> {
    settings: &'a HgNetV2,
    norm: Norm,
}

impl Layers<'_> {
    fn linear(&self, x: &Tensor, name: impl Display, conv: Conv) -> Tensor {
        x.scope(name, |x| x.conv("conv", conv).norm_with("bn", self.norm))
    }

    fn activated(&self, x: &Tensor, name: impl Display, conv: Conv) -> Tensor {
        self.activate(&self.linear(x, &name, conv), &name)
    }

    fn activate(&self, x: &Tensor, name: impl Display) -> Tensor {
        if !self.settings.use_lab {
            return x.relu();
        }
        let [scale, bias] = [("scale", 1.0), ("bias", 0.0)].map(|(part, value)| {
            x.parameter(format_args!("{name}.lab.{part}"), &[1], Init::Constant(value))
        });
        (x.relu() * scale + bias).cast(x.element())
    }

    fn stem(&self, images: &Tensor, [inner, outer]: [usize; 2]) -> Tensor {
        let padded = |x: Tensor| x.pad(1, 0, 1).pad(2, 0, 1);
        let of_2x2 = |x: &Tensor, name: &str, filters| {
            let conv = if self.settings.name.is_of_rtdetr() { "conv.1" } else { "conv" };
            let y = x.scope(name, |x| {
                x.conv(conv, Conv::new(filters, 2).padding(0)).norm_with("bn", self.norm)
            });
            self.activate(&y, name)
        };
        let x = padded(self.activated(images, "stem1", Conv::new(inner, 3).stride(2)));
        let convolved = of_2x2(&padded(of_2x2(&x, "stem2a", inner / 2)), "stem2b", inner);
        let x = Tensor::cat(&[x.max_pool(2, 1, 0), convolved], -1);
        let x = self.activated(&x, "stem3", Conv::new(inner, 3).stride(2));
        self.activated(&x, "stem4", Conv::new(outer, 1))
    }

    fn stage(&self, x: &Tensor, index: usize, widths: &Widths) -> Tensor {
        let mut x = match index {
            0 => x.clone(),
            _ => self.linear(x, "downsample", Conv::depthwise(3).stride(2)),
        };
        for block in 0..widths.blocks[index] {
            let y = x.scope(format_args!("blocks.{block}"), |x| self.block(x, index, widths));
            x = if block == 0 { y } else { y + x };
        }
        x
    }

    fn block(&self, x: &Tensor, stage: usize, widths: &Widths) -> Tensor {
        // B1's first stage is the one exception to the doubling.
        let width = (widths.layer << stage).max(widths.stem[1]);
        let mut all = vec![x.clone()];
        for layer in 0..widths.layers_per_block {
            let (x, name) = (&all[layer], format!("layers.{layer}"));
            all.push(if stage < 2 {
                self.activated(x, name, Conv::new(width, 3))
            } else {
                let narrow = self.linear(x, format_args!("{name}.conv1"), Conv::new(width, 1));
                self.activated(&narrow, format_args!("{name}.conv2"), Conv::depthwise(5))
            });
        }
        let [squeeze, excite] = match self.settings.name.is_of_rtdetr() {
            true => ["aggregation_squeeze_conv", "aggregation_excitation_conv"],
            false => ["aggregation.0", "aggregation.1"],
        };
        let outputs = widths.stages[stage];
        let squeezed = self.activated(&Tensor::cat(&all, -1), squeeze, Conv::new(outputs / 2, 1));
        self.activated(&squeezed, excite, Conv::new(outputs, 1))
    }
}

impl Backbone for HgNetV2 {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        let (widths, is_of_rtdetr) = (self.name.widths(), self.name.is_of_rtdetr());
        let freeze_norm = self.freeze_norm.unwrap_or(!is_of_rtdetr);
        let freeze_at = self.freeze_at.unwrap_or(if is_of_rtdetr { -1 } else { 0 });
        let is_frozen = |index: usize| match is_of_rtdetr {
            true => (index as i32) < freeze_at,
            false => (index as i32) <= freeze_at && !self.freeze_stem_only,
        };
        let layers = |norm| Layers { settings: self, norm };
        let mut x = stage(images, freeze_at >= 0, freeze_norm, |x, norm| {
            x.scope("stem", |x| layers(norm).stem(x, widths.stem))
        });
        let stages = (0..4).map(|index| {
            x = stage(&x, is_frozen(index), freeze_norm, |x, norm| {
                x.scope(format_args!("stages.{index}"), |x| layers(norm).stage(x, index, &widths))
            });
            x.clone()
        });
        returned(stages.collect(), &self.return_idx)
    }

    fn pretrained(&self) -> Option<Pretrained> {
        let name = self.name;
        let (release, file) = match name.is_of_rtdetr() {
            true => (RTDETR_RELEASE, format!("PPHGNetV2_{name:?}_ssld_pretrained_from_paddle.pth")),
            false => (DFINE_RELEASE, format!("PPHGNetV2_{name:?}_stage1.pth")),
        };
        let wanted =
            self.pretrained.clone().unwrap_or(FirstWeights::Published(!name.is_of_rtdetr()));
        Some(wanted.locate(release, &file, self.local_model_dir.as_deref()))
    }

    fn check(&self) -> Result<()> {
        check_return_idx(&self.return_idx, 4)
    }
}
