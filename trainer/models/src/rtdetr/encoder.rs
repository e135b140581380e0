//! The hybrid encoder: attention within the coarsest level, and convolutions across the levels.

use railkit_kernels::ops::Dims;
use railkit_nn::{Conv, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Family;
use super::layers::{Transformer, conv_norm};
use crate::error::{multiple_of, within};
use crate::{Activation, Level, Result};

/// Mixes a backbone's levels, and gives each the same number of channels.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HybridEncoder {
    /// The channels of each level.
    pub hidden_dim: usize,
    /// The levels that get attention, counted from 0.
    pub use_encoder_idx: Vec<usize>,
    /// The attention layers on each of those.
    pub num_encoder_layers: usize,
    /// The heads of that attention.
    pub nhead: usize,
    /// The hidden channels of its feed-forward blocks.
    pub dim_feedforward: usize,
    /// The dropout in those layers.
    pub dropout: f32,
    /// The activation in those layers.
    pub enc_act: Activation,
    /// The longest period of the positions' sines.
    pub pe_temperature: f64,
    /// Embeds each token's own row and column, as transformers 5 does. The original repositories
    /// count them as if the map were transposed, which is the same only for a square input.
    pub true_positions: bool,
    /// Scales the channels within the blocks that merge two levels.
    pub expansion: f64,
    /// Scales the number of their layers.
    pub depth_mult: f64,
    /// Their activation. D-FINE's is always SiLU.
    pub act: Activation,
    /// Whose blocks and names it has; by default those of the model's repository.
    pub version: Option<EncoderVersion>,
    /// Makes no difference: the channels follow from the backbone.
    pub in_channels: Option<Vec<usize>>,
    /// Makes no difference: the strides follow from the backbone.
    pub feat_strides: Option<Vec<usize>>,
    /// Makes no difference: positions follow from each input.
    pub eval_spatial_size: Option<[usize; 2]>,
}

/// The forms of the [`HybridEncoder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EncoderVersion {
    /// RT-DETR's.
    V1,
    /// RT-DETRv2's, which only names its first layers differently.
    V2,
    /// DEIM's name for `v2`.
    #[serde(rename = "rt_detrv2")]
    V2OfDeim,
    /// D-FINE's.
    DFine,
}

impl Default for HybridEncoder {
    fn default() -> Self {
        Self {
            hidden_dim: 256,
            use_encoder_idx: vec![2],
            num_encoder_layers: 1,
            nhead: 8,
            dim_feedforward: 1024,
            dropout: 0.0,
            enc_act: Activation::Gelu,
            pe_temperature: 10_000.0,
            true_positions: false,
            expansion: 1.0,
            depth_mult: 1.0,
            act: Activation::Silu,
            version: None,
            in_channels: None,
            feat_strides: None,
            eval_spatial_size: None,
        }
    }
}

impl HybridEncoder {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("hidden_dim", self.hidden_dim, 4..=4096)?;
        // Positions take a sine and a cosine for each of two axes.
        multiple_of("hidden_dim", self.hidden_dim, 4, "4")?;
        multiple_of("hidden_dim", self.hidden_dim, self.nhead, "`nhead`")?;
        within("num_encoder_layers", self.num_encoder_layers, 0..=64)?;
        within("dim_feedforward", self.dim_feedforward, 1..=16_384)?;
        within("dropout", self.dropout, 0.0..=0.99)?;
        within("pe_temperature", self.pe_temperature, 1.0..=1e9)?;
        within("expansion", self.expansion, 2.0 / self.hidden_dim as f64..=8.0)?;
        within("depth_mult", self.depth_mult, 0.0..=16.0)
    }

    pub(super) fn encode(&self, levels: Vec<Level>, family: Family) -> Vec<Level> {
        let usual =
            if family == Family::RtDetr { EncoderVersion::V2 } else { EncoderVersion::DFine };
        let version = self.version.unwrap_or(usual);
        let projection = Conv::new(self.hidden_dim, 1);
        let mut maps = Vec::from_iter(levels.iter().enumerate().map(|(index, level)| {
            let name = format!("input_proj.{index}");
            match version {
                EncoderVersion::V1 => crate::backbone::conv_norm(&level.maps, name, projection),
                _ => conv_norm(&level.maps, name, projection),
            }
        }));
        for (number, &index) in self.use_encoder_idx.iter().enumerate() {
            maps[0].require(index < maps.len(), &"use_encoder_idx", || {
                format!("it names level {index}, but the backbone returns {} levels", maps.len())
            });
            if let Some(maps) = maps.get_mut(index) {
                *maps = maps.scope(format_args!("encoder.{number}"), |maps| self.attend(maps));
            }
        }

        let act = if family == Family::DFine { Activation::Silu } else { self.act };
        let fusion = Fusion { settings: self, act, is_dfine: version == EncoderVersion::DFine };
        for (number, fine) in (0..maps.len() - 1).rev().enumerate() {
            maps[fine + 1] = fusion.lateral(&maps[fine + 1], &format!("lateral_convs.{number}"));
            let both = [maps[fine + 1].upsample_to(maps[fine].dims()), maps[fine].clone()];
            maps[fine] = fusion.merge(&both, &format!("fpn_blocks.{number}"));
        }
        for fine in 0..maps.len() - 1 {
            let shrunk = fusion.downsample(&maps[fine], &format!("downsample_convs.{fine}"));
            maps[fine + 1] =
                fusion.merge(&[shrunk, maps[fine + 1].clone()], &format!("pan_blocks.{fine}"));
        }
        levels.into_iter().zip(maps).map(|(level, maps)| Level { maps, ..level }).collect()
    }

    fn attend(&self, maps: &Tensor) -> Tensor {
        let Self { nhead: heads, dim_feedforward: hidden, enc_act: activation, dropout, .. } =
            *self;
        let transformer = Transformer { heads, hidden, activation, dropout };
        let positions = self.positions(maps);
        let tokens = (0..self.num_encoder_layers).fold(maps.flatten(1, 2), |x, layer| {
            x.scope(format_args!("layers.{layer}"), |x| {
                transformer.feed_forward(
                    &transformer.self_attention(x, &positions, None),
                    "norm2",
                    None,
                )
            })
        });
        tokens.reshape(maps.shape())
    }

    /// `[tokens, channels]`: sines and cosines of the row, and then of the column.
    fn positions(&self, maps: &Tensor) -> Tensor {
        let (Dims { h, w, .. }, quarter) = (maps.dims(), self.hidden_dim / 4);
        let rate = |index: usize| self.pe_temperature.powf(-(index as f64) / quarter as f64);
        let rates = Vec::from_iter((0..quarter).map(rate));
        let waves = Vec::from_iter((0..h.max(w)).map(|place| {
            let angles = rates.iter().map(|rate| place as f64 * rate);
            let waves = angles.clone().map(f64::sin).chain(angles.map(f64::cos));
            Vec::from_iter(waves.map(|wave| wave as f32))
        }));
        let row = if self.true_positions { w } else { h };
        let halves =
            (0..h * w).flat_map(|token| [token / row, token % row].map(|at| &waves[at][..]));
        maps.constant(&[h * w, self.hidden_dim], Vec::from_iter(halves).concat())
    }
}

/// The convolutions that carry one level into the next.
struct Fusion<'a> {
    settings: &'a HybridEncoder,
    act: Activation,
    is_dfine: bool,
}

impl Fusion<'_> {
    fn activated(&self, x: &Tensor, name: &str, conv: Conv) -> Tensor {
        self.act.apply(&conv_norm(x, name, conv))
    }

    fn lateral(&self, x: &Tensor, name: &str) -> Tensor {
        let y = conv_norm(x, name, Conv::new(self.settings.hidden_dim, 1));
        if self.is_dfine { y } else { self.act.apply(&y) }
    }

    fn downsample(&self, x: &Tensor, name: &str) -> Tensor {
        let width = self.settings.hidden_dim;
        if !self.is_dfine {
            return self.activated(x, name, Conv::new(width, 3).stride(2));
        }
        let mixed = conv_norm(x, format_args!("{name}.0.cv1"), Conv::new(width, 1));
        conv_norm(&mixed, format_args!("{name}.0.cv2"), Conv::depthwise(3).stride(2))
    }

    fn merge(&self, levels: &[Tensor; 2], name: &str) -> Tensor {
        let HybridEncoder { hidden_dim: width, expansion, .. } = *self.settings;
        let inner = (width as f64 * expansion) as usize;
        Tensor::cat(levels, -1).scope(name, |x| match self.is_dfine {
            true => self.aggregate(x, inner / 2, width),
            false => self.cross_stage(x, inner, width),
        })
    }

    /// RT-DETR's block: one of two projections goes through RepVGG layers, and then they are added.
    fn cross_stage(&self, x: &Tensor, inner: usize, outputs: usize) -> Tensor {
        let [deep, direct] =
            ["conv1", "conv2"].map(|name| self.activated(x, name, Conv::new(inner, 1)));
        let layers = (3.0 * self.settings.depth_mult).round_ties_even() as usize;
        let deep = (0..layers).fold(deep, |x, layer| {
            x.scope(format_args!("bottlenecks.{layer}"), |x| {
                self.act.apply(&x.parallel_convs(&[("conv1", 3), ("conv2", 1)], inner))
            })
        });
        let sum = deep + direct;
        if inner == outputs { sum } else { self.activated(&sum, "conv3", Conv::new(outputs, 1)) }
    }

    /// D-FINE's block, after GELAN: two of RT-DETR's in a row, with every stage's result kept.
    fn aggregate(&self, x: &Tensor, inner: usize, outputs: usize) -> Tensor {
        let stage = |x: &Tensor, name| {
            x.scope(name, |x| {
                let x = x.scope(0, |x| self.cross_stage(x, inner, inner));
                self.activated(&x, "1", Conv::new(inner, 3))
            })
        };
        let halves = self.activated(x, "cv1", Conv::new(2 * outputs, 1));
        let first = stage(&halves.narrow(-1, outputs, outputs), "cv2");
        let second = stage(&first, "cv3");
        self.activated(&Tensor::cat(&[halves, first, second], -1), "cv4", Conv::new(outputs, 1))
    }
}
