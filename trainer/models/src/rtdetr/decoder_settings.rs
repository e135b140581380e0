//! The decoders' settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{multiple_of, only, within};
use crate::{Activation, Error, Result};

/// Indices are exact up to here, and the postprocessor counts the pairs of a query and a class.
const MAX_PAIRS: usize = 1 << 24;

/// What the decoders of RT-DETR, RT-DETRv2 and D-FINE have in common.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DecoderSettings {
    /// The number of classes.
    pub num_classes: usize,
    /// The most objects that it can find in an image. A small input with fewer cells has fewer.
    pub num_queries: usize,
    /// The channels of a query.
    pub hidden_dim: usize,
    /// The number of levels. Those beyond the encoder's are made from its last.
    pub num_levels: usize,
    /// The points that each head samples on a level.
    pub num_points: OneOrEach,
    /// How a point is read.
    pub cross_attn_method: Sampling,
    /// The heads of both attentions.
    pub nhead: usize,
    /// The number of layers.
    pub num_layers: usize,
    /// The layer whose result evaluation takes; a negative one counts from the end.
    pub eval_idx: isize,
    /// The hidden channels of the feed-forward blocks.
    pub dim_feedforward: usize,
    /// The dropout in all layers.
    pub dropout: f32,
    /// The activation in the feed-forward blocks.
    pub activation: Activation,
    /// The activation in the position head and the box heads.
    pub mlp_act: Activation,
    /// The form of the head that makes a query's position of its box.
    pub query_pos_method: PositionHead,
    /// Whether queries start from a learnt embedding, rather than from their cells.
    pub learn_query_content: bool,
    /// About half the number of denoising queries; 0 turns denoising off.
    pub num_denoising: usize,
    /// Twice the share of denoising queries that get a random label.
    pub label_noise_ratio: f32,
    /// Scales how far their boxes move. D-FINE's decoder always takes 1, as the original does.
    pub box_noise_scale: f32,
    /// An anchor must lie this far within the input.
    pub eps: f32,
    /// The input size of the anchors that are saved for the original repositories. Any size runs.
    pub eval_spatial_size: Option<[usize; 2]>,
    /// Only true is possible.
    pub aux_loss: bool,
    /// Only `default` is possible.
    pub query_select_method: String,
    /// Makes no difference: the channels follow from the encoder.
    pub feat_channels: Option<Vec<usize>>,
    /// Makes no difference: the strides follow from the backbone.
    pub feat_strides: Option<Vec<usize>>,
}

/// One count for all levels, or one for each.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or one for each level")]
pub enum OneOrEach {
    /// For all.
    One(usize),
    /// The finest level's first.
    Each(Vec<usize>),
}

/// How deformable attention reads a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Sampling {
    /// Between the four cells around it.
    #[serde(rename = "default")]
    Bilinear,
    /// From one cell. The points' offsets are then not trained.
    #[serde(rename = "discrete")]
    Discrete,
}

/// The layers that make a query's position of its box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PositionHead {
    /// Two, with twice the channels between them.
    Default,
    /// Three, as in a box head.
    AsReg,
}

/// What D-FINE's decoder has besides.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Distributions {
    /// One less than the bins of a side's distribution.
    pub reg_max: usize,
    /// The larger this is, the closer the middle bins lie. Loaded weights bring their own.
    pub reg_scale: f32,
    /// Only 1 is possible.
    pub layer_scale: f32,
}

impl Default for DecoderSettings {
    fn default() -> Self {
        Self {
            num_classes: 80,
            num_queries: 300,
            hidden_dim: 256,
            num_levels: 3,
            num_points: OneOrEach::One(4),
            cross_attn_method: Sampling::Bilinear,
            nhead: 8,
            num_layers: 6,
            eval_idx: -1,
            dim_feedforward: 1024,
            dropout: 0.0,
            activation: Activation::Relu,
            mlp_act: Activation::Relu,
            query_pos_method: PositionHead::Default,
            learn_query_content: false,
            num_denoising: 100,
            label_noise_ratio: 0.5,
            box_noise_scale: 1.0,
            eps: 0.01,
            eval_spatial_size: None,
            aux_loss: true,
            query_select_method: "default".into(),
            feat_channels: None,
            feat_strides: None,
        }
    }
}

impl Default for Distributions {
    fn default() -> Self {
        Self { reg_max: 32, reg_scale: 4.0, layer_scale: 1.0 }
    }
}

impl DecoderSettings {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("num_queries", self.num_queries, 1..=10_000)?;
        within("num_classes", self.num_classes, 1..=MAX_PAIRS / self.num_queries)?;
        within("hidden_dim", self.hidden_dim, 1..=4096)?;
        multiple_of("hidden_dim", self.hidden_dim, self.nhead, "`nhead`")?;
        within("num_levels", self.num_levels, 1..=8)?;
        let points = self.points();
        if points.len() != self.num_levels {
            let expected = format!("one number, or one for each of the {} levels", self.num_levels);
            return Err(Error::Setting {
                name: "num_points",
                expected,
                actual: format!("{points:?}"),
            });
        }
        points.into_iter().try_for_each(|points| within("num_points", points, 1..=64))?;
        within("num_layers", self.num_layers, 1..=64)?;
        let layers = self.num_layers as isize;
        within("eval_idx", self.eval_idx, -layers..=layers - 1)?;
        within("dim_feedforward", self.dim_feedforward, 1..=16_384)?;
        within("dropout", self.dropout, 0.0..=0.99)?;
        within("num_denoising", self.num_denoising, 0..=10_000)?;
        within("label_noise_ratio", self.label_noise_ratio, 0.0..=2.0)?;
        within("box_noise_scale", self.box_noise_scale, 0.0..=10.0)?;
        within("eps", self.eps, 0.0..=0.04)?;
        let mut sides = self.eval_spatial_size.into_iter().flatten();
        sides.try_for_each(|side| within("eval_spatial_size", side, 1..=16_384))?;
        only("aux_loss", self.aux_loss, true)?;
        only("query_select_method", &*self.query_select_method, "default")
    }

    /// The points on each level.
    pub(super) fn points(&self) -> Vec<usize> {
        match &self.num_points {
            OneOrEach::One(points) => vec![*points; self.num_levels],
            OneOrEach::Each(points) => points.clone(),
        }
    }
}

impl Distributions {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("reg_max", self.reg_max, 4..=1024)?;
        multiple_of("reg_max", self.reg_max, 2, "2")?;
        within("reg_scale", self.reg_scale, 0.01..=1000.0)?;
        only("layer_scale", self.layer_scale, 1.0)
    }
}
