//! One decoder layer: self-attention, deformable attention and a feed-forward block.

use std::f64::consts::TAU;

use railkit_kernels::ops::SamplingLevel;
use railkit_nn::{Element, Freeze, Init, Linear, Tensor};

use super::super::layers::{Transformer, placed, zeroed};
use super::memory::Memory;
use super::{Decoder, DecoderSettings, PositionHead, Sampling};

/// D-FINE keeps each channel of a position within this.
const POSITION_BOUND: f32 = 10.0;

impl Decoder {
    /// The queries `x`, which now stand for `boxes`, after layer `index`.
    pub(super) fn layer(
        &self,
        index: usize,
        [x, boxes]: [&Tensor; 2],
        memory: &Memory,
        blocked: Option<&Tensor>,
    ) -> Tensor {
        let &DecoderSettings { nhead: heads, dim_feedforward: hidden, activation, dropout, .. } =
            self.settings();
        let transformer = Transformer { heads, hidden, activation, dropout };
        let positions = self.positions(boxes);
        x.scope(format_args!("decoder.layers.{index}"), |x| {
            let x = transformer.self_attention(x, &positions, blocked);
            let read = placed(&x, &positions).scope("cross_attn", |x| self.read(x, boxes, memory));
            let read = read.dropout(dropout);
            let x = match self {
                Self::DFine(..) => x.scope("gateway", |x| gated(x, &read)),
                _ => (x + read).layer_norm("norm2"),
            };
            transformer.feed_forward(&x, "norm3", self.xavier())
        })
    }

    fn positions(&self, boxes: &Tensor) -> Tensor {
        let &DecoderSettings { hidden_dim: width, mlp_act, query_pos_method, .. } = self.settings();
        let linear = |outputs| Linear::new(outputs).init(Init::XavierUniform);
        let positions = boxes.scope("query_pos_head.layers", |boxes| {
            let is_deep = query_pos_method == PositionHead::AsReg;
            let first = linear(if is_deep { width } else { 2 * width });
            let hidden = mlp_act.apply(&boxes.without_autocast(|x| x.linear_with(0, first)));
            let second = hidden.linear_with(1, linear(width));
            if is_deep { mlp_act.apply(&second).linear(2, width) } else { second }
        });
        match self {
            Self::DFine(..) => positions.clamp(-POSITION_BOUND, POSITION_BOUND),
            _ => positions,
        }
    }

    /// Deformable attention: each head of a query reads a few points around its box on each level.
    fn read(&self, x: &Tensor, boxes: &Tensor, Memory { tokens, levels }: &Memory) -> Tensor {
        let &DecoderSettings { hidden_dim: width, nhead: heads, .. } = self.settings();
        let projected = |x: &Tensor, name| match self {
            Self::DFine(..) => x.clone(),
            _ => x.linear_with(name, Linear::new(width).init(Init::XavierUniform).bias_at(0.0)),
        };
        let points: usize = levels.iter().map(|level| level.points).sum();
        let shape = [x.size(0), x.size(1), heads, points];
        let locations = self.locations(x, boxes, levels, shape);
        let weights = x.linear_with("attention_weights", zeroed(heads * points));
        let weights = weights.cast(Element::Float).reshape(&shape).softmax(-1);
        let values = projected(tokens, "value_proj").reshape(&[
            x.size(0),
            tokens.size(1),
            heads,
            width / heads,
        ]);
        projected(
            &values.deformable_sample(levels, &locations, &weights).flatten(2, 3),
            "output_proj",
        )
    }

    /// `[images, queries, heads, points, 2]`, from 0 to 1 within the input.
    fn locations(
        &self,
        x: &Tensor,
        boxes: &Tensor,
        levels: &[SamplingLevel],
        [images, queries, heads, points]: [usize; 4],
    ) -> Tensor {
        let is_discrete = self.settings().cross_attn_method == Sampling::Discrete;
        let of_points = |value: &dyn Fn(&SamplingLevel) -> Vec<f32>| -> Vec<f32> {
            levels.iter().flat_map(|level| value(level).repeat(level.points)).collect()
        };
        let freeze = if is_discrete { Freeze::Everything } else { Freeze::Nothing };
        let offsets = x.freezing(freeze, |x| {
            x.without_autocast(|x| x.linear_with("sampling_offsets", zeroed(heads * points * 2)))
        });
        x.initialise("sampling_offsets.bias", |values| star(values, heads, levels));
        let shares = of_points(&|level| vec![1.0 / level.points as f32]);
        if !matches!(self, Self::V1(_)) {
            x.buffer("num_points_scale", &[points], || shares.clone());
        }
        let [centre, size] = boxes.reshape(&[images, queries, 1, 1, 4]).chunk(-1);
        let offsets = offsets.reshape(&[images, queries, heads, points, 2]);
        let locations = centre + offsets * x.constant(&[points, 1], shares) * size * 0.5;
        if !is_discrete {
            return locations;
        }
        let extents = of_points(&|level| vec![level.width as f32, level.height as f32]);
        // The original limits both axes by the height, and its weights have learnt that.
        let last =
            of_points(&|it| vec![(it.height.min(it.width) - 1) as f32, (it.height - 1) as f32]);
        let [extents, last] = [extents, last].map(|values| x.constant(&[points, 2], values));
        let cells = (locations * &extents + 0.5).floor().maximum(0.0).minimum(last);
        (cells + 0.5) / extents
    }
}

/// Each head looks in a direction of its own, and each of its points further than the one before.
fn star(offsets: &mut [f32], heads: usize, levels: &[SamplingLevel]) {
    let of_head = |head: usize| {
        let (sin, cos) = (TAU * head as f64 / heads as f64).sin_cos();
        let direction = [cos, sin].map(|it| it / cos.abs().max(sin.abs()));
        let distances = levels.iter().flat_map(|level| 1..=level.points);
        distances.flat_map(move |distance| direction.map(|it| (it * distance as f64) as f32))
    };
    offsets.iter_mut().zip((0..heads).flat_map(of_head)).for_each(|(to, value)| *to = value);
}

/// In place of a residual, D-FINE learns how much to keep of the query and of what it has read.
fn gated(x: &Tensor, read: &Tensor) -> Tensor {
    let gates = Tensor::cat(&[x, read], -1).linear_with("gate", zeroed(2 * x.size(-1)));
    let [keep, take] = gates.sigmoid().chunk(-1);
    (keep * x + take * read).layer_norm("norm")
}
