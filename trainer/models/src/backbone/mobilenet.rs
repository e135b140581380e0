use railkit_checkpoint::{Preset, Rule, Rules};
use railkit_nn::{Conv, Freeze, Init, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Backbone, Level, Pretrained, conv_norm};
use crate::Result;
use crate::error::within;

/// Each stage's expansion, channels, blocks and stride.
const STAGES: [[usize; 4]; 7] = [
    [1, 16, 1, 1],
    [6, 24, 2, 2],
    [6, 32, 3, 2],
    [6, 64, 4, 2],
    [6, 96, 3, 1],
    [6, 160, 3, 2],
    [6, 320, 1, 1],
];

/// MobileNetV2, with the layers and names of torchvision. Its classifier has no dropout.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MobileNetV2 {
    /// Multiplies the number of channels. ImageNet weights are for 1.
    pub width: f32,
    /// Whether all norms keep their scale, shift and statistics, which suits very small batches.
    pub freeze_norm: bool,
}

impl Default for MobileNetV2 {
    fn default() -> Self {
        Self { width: 1.0, freeze_norm: false }
    }
}

/// The nearest multiple of eight that is not more than a tenth too small.
fn rounded(channels: f32) -> usize {
    let nearest = ((channels + 4.0) as usize / 8 * 8).max(8);
    if (nearest as f32) < 0.9 * channels { nearest + 8 } else { nearest }
}

fn pointwise(filters: usize) -> Conv {
    Conv::new(filters, 1).init(Init::KaimingFanOut)
}

fn inverted_residual(x: &Tensor, expansion: usize, channels: usize, stride: usize) -> Tensor {
    let (y, first) = match expansion {
        1 => (x.clone(), 0),
        _ => (conv_norm(x, 0, pointwise(expansion * x.dims().c)).relu6(), 1),
    };
    let y =
        conv_norm(&y, first, Conv::depthwise(3).stride(stride).init(Init::KaimingFanOut)).relu6();
    let y = y.conv(first + 1, pointwise(channels)).norm(first + 2);
    if stride == 1 && x.dims().c == channels { y.add(x) } else { y }
}

impl MobileNetV2 {
    fn freeze(&self) -> Freeze {
        if self.freeze_norm { Freeze::Norms } else { Freeze::Nothing }
    }

    fn features(&self, images: &Tensor) -> Vec<Level> {
        let stem = Conv::new(rounded(32.0 * self.width), 3).stride(2).init(Init::KaimingFanOut);
        let mut level = Level { stride: 2, maps: conv_norm(images, "features.0", stem).relu6() };
        let (mut levels, mut index) = (Vec::new(), 0);
        for [expansion, channels, blocks, stride] in STAGES {
            if stride > 1 {
                levels.push(level.clone());
                level.stride *= stride;
            }
            for block in 0..blocks {
                index += 1;
                let channels = rounded(channels as f32 * self.width);
                let stride = if block == 0 { stride } else { 1 };
                let layers = |x: &Tensor| inverted_residual(x, expansion, channels, stride);
                level.maps = level.maps.scope(format!("features.{index}.conv"), layers);
            }
        }
        levels.push(level);
        levels
    }
}

impl Backbone for MobileNetV2 {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        images.freezing(self.freeze(), |images| self.features(images))
    }

    fn classify(&self, last: &Tensor, classes: usize) -> Tensor {
        let wide = pointwise(rounded(1280.0 * self.width.max(1.0)));
        let wide = last.freezing(self.freeze(), |x| conv_norm(x, "features.18", wide).relu6());
        wide.average_pool().linear("classifier.1", classes)
    }

    fn pretrained(&self) -> Option<Pretrained> {
        let repository = (self.width == 1.0).then(|| "timm/mobilenetv2_100.ra_in1k".into());
        let mut rules = Rules::unwrapping();
        rules.rename.extend(from_centerface().ok()?);
        rules.rename.extend(from_timm());
        Some(Pretrained::new(repository, rules))
    }

    fn check(&self) -> Result<()> {
        within("width", self.width, 0.01..=8.0)
    }
}

/// From the MindSpore checkpoint that CenterFace starts from.
fn from_centerface() -> railkit_checkpoint::Result<[Rule; 4]> {
    Ok([
        Rule::preset(Preset::MindSpore),
        Rule::prefix("network.backbone.", ""),
        Rule::prefix("network.head.fc.", "classifier.1."),
        Rule::regex(r"(\d)\.features\.", "${1}.")?,
    ])
}

fn from_timm() -> Vec<Rule> {
    let ends = [
        ("conv_stem.", "features.0.0."),
        ("bn1.", "features.0.1."),
        ("conv_head.", "features.18.0."),
        ("bn2.", "features.18.1."),
        ("classifier.weight", "classifier.1.weight"),
        ("classifier.bias", "classifier.1.bias"),
    ];
    let first = [("conv_dw", "0.0"), ("bn1", "0.1"), ("conv_pw", "1"), ("bn2", "2")];
    let later = [
        ("conv_pw", "0.0"),
        ("bn1", "0.1"),
        ("conv_dw", "1.0"),
        ("bn2", "1.1"),
        ("conv_pwl", "2"),
        ("bn3", "3"),
    ];
    let blocks = STAGES
        .iter()
        .enumerate()
        .flat_map(|(stage, sizes)| (0..sizes[2]).map(move |block| (stage, block)));
    let mut rules: Vec<_> = ends.into_iter().map(|(from, to)| Rule::prefix(from, to)).collect();
    for (index, (stage, block)) in (1..).zip(blocks) {
        for (from, to) in if stage == 0 { &first[..] } else { &later } {
            let from = format!("blocks.{stage}.{block}.{from}.");
            let to = format!("features.{index}.conv.{to}.");
            rules.push(Rule::prefix(from, to));
        }
    }
    rules
}
