//! The decoder: from the encoder's levels to each query's class logits and box.

mod layer;
mod memory;

use std::fmt::Display;

use railkit_nn::{Element, Init, Linear, Tensor};

use self::memory::Memory;
use super::decoder_settings::{DecoderSettings, Distributions, PositionHead, Sampling};
use super::layers::{logit, zeroed};
use super::{Family, Heads, denoising, distribution};
use crate::{Activation, Level, Result};

/// The probability that each class starts training with.
const PRIOR: f32 = 0.01;

/// One of the three decoders.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Decoder {
    /// RT-DETR's.
    V1(DecoderSettings),
    /// RT-DETRv2's, which differs only in its tensors' names and first values.
    V2(DecoderSettings),
    /// D-FINE's.
    DFine(DecoderSettings, Distributions),
}

/// What enters the first layer. No gradient flows from the boxes to the encoder.
struct Queries<'a> {
    content: Tensor,
    boxes: Tensor,
    blocked: Option<Tensor>,
    memory: &'a Memory,
}

impl Decoder {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        if let Self::DFine(_, distributions) = self {
            distributions.check()?;
        }
        self.settings().check()
    }

    pub(super) fn settings(&self) -> &DecoderSettings {
        let (Self::V1(settings) | Self::V2(settings) | Self::DFine(settings, _)) = self;
        settings
    }

    pub(super) fn box_noise_scale(&self) -> f32 {
        if matches!(self, Self::DFine(..)) { 1.0 } else { self.settings().box_noise_scale }
    }

    pub(super) fn decode(&self, levels: Vec<Level>, family: Family) -> Vec<Tensor> {
        let memory = &self.memory(levels);
        let (content, encoder) = self.choose_queries(memory);
        let mut queries = Queries { content, boxes: encoder[1].detach(), blocked: None, memory };
        if let Some(noisy) = denoising::Queries::new(&memory.tokens, self.settings()) {
            queries.blocked = Some(noisy.blocked(queries.content.size(1)));
            queries.content =
                Tensor::cat(&[noisy.content.cast(Element::Activation), queries.content], 1);
            queries.boxes = Tensor::cat(&[noisy.boxes, queries.boxes], 1);
        }
        let (mut heads, distributions) = match self {
            Self::DFine(_, settings) => self.refine_distributions(queries, settings, family),
            _ => (self.refine_boxes(queries), None),
        };
        if !memory.tokens.is_training() {
            return heads.swap_remove(self.layers(&memory.tokens) - 1).into();
        }
        let decoder =
            [0, 1].map(|at| Tensor::stack(&Vec::from_iter(heads.iter().map(|head| &head[at])), 0));
        Heads::new(encoder, decoder, distributions).into_outputs()
    }

    /// RT-DETR: each layer moves the box that it was given. Returns each layer's logits and boxes.
    fn refine_boxes(
        &self,
        Queries { content: mut x, mut boxes, blocked, memory }: Queries,
    ) -> Vec<[Tensor; 2]> {
        let layers = (0..self.layers(&x)).map(|index| {
            x = self.layer(index, [&x, &boxes.detach()], memory, blocked.as_ref());
            let change = self.box_head(&x, format_args!("dec_bbox_head.{index}"), 4);
            // A layer's loss reaches back to the change of the layer before it, and no further.
            let supervised = (&change + logit(&boxes)).sigmoid();
            boxes = (change + logit(&boxes.detach())).sigmoid();
            let result = if x.is_training() { supervised } else { boxes.clone() };
            [self.scores(&x, format_args!("dec_score_head.{index}")), result]
        });
        layers.collect()
    }

    /// D-FINE: the first layer gives a base box, and each layer adds to the logits of its sides.
    fn refine_distributions(
        &self,
        Queries { content: mut x, mut boxes, blocked, memory }: Queries,
        settings: &Distributions,
        family: Family,
    ) -> (Vec<[Tensor; 2]>, Option<[Tensor; 2]>) {
        let bins = distribution::bins(&x, settings);
        let activation =
            if family == Family::Deim { self.settings().activation } else { Activation::Relu };
        let (mut heads, mut sides) = (Vec::new(), Vec::<Tensor>::new());
        let mut preliminary = None;
        for index in 0..self.layers(&x) {
            let previous = x.detach();
            x = self.layer(index, [&x, &boxes], memory, blocked.as_ref());
            let logits = self.scores(&x, format_args!("dec_score_head.{index}"));
            let [_, base] = preliminary.get_or_insert_with(|| {
                [logits.clone(), (self.box_head(&x, "pre_bbox_head", 4) + logit(&boxes)).sigmoid()]
            });
            let features = if index == 0 { x.clone() } else { &x + previous };
            let change =
                self.box_head(&features, format_args!("dec_bbox_head.{index}"), 4 * bins.size(0));
            let change = change.reshape(&[x.size(0), x.size(1), 4, bins.size(0)]);
            sides.push(sides.last().map_or_else(|| change.clone(), |earlier| earlier + &change));

            let probabilities = sides[index].softmax(-1);
            let refined = distribution::boxes(&probabilities, &bins, &base.detach());
            let quality = probabilities.scope(format_args!("decoder.lqe_layers.{index}"), |it| {
                distribution::quality(it, activation)
            });
            boxes = refined.detach();
            heads.push([logits + quality, refined]);
        }
        heads.extend(preliminary);
        (heads, Some([Tensor::stack(&sides, 0), bins]))
    }

    /// The number of layers that this pass runs.
    fn layers(&self, beside: &Tensor) -> usize {
        let &DecoderSettings { num_layers, eval_idx, .. } = self.settings();
        if beside.is_training() {
            num_layers
        } else {
            eval_idx.rem_euclid(num_layers as isize) as usize + 1
        }
    }

    fn scores(&self, x: &Tensor, name: impl Display) -> Tensor {
        let head = Linear::new(self.settings().num_classes).bias_at((PRIOR / (1.0 - PRIOR)).ln());
        x.without_autocast(|x| x.linear_with(name, head))
    }

    fn box_head(&self, x: &Tensor, name: impl Display, outputs: usize) -> Tensor {
        let &DecoderSettings { hidden_dim: width, mlp_act, .. } = self.settings();
        x.scope(format_args!("{name}.layers"), |x| {
            let hidden = mlp_act.apply(&mlp_act.apply(&x.linear(0, width)).linear(1, width));
            hidden.without_autocast(|x| x.linear_with(2, zeroed(outputs)))
        })
    }

    /// The first values of the layers that RT-DETR leaves at PyTorch's defaults.
    fn xavier(&self) -> Option<Init> {
        (!matches!(self, Self::V1(_))).then_some(Init::XavierUniform)
    }
}
