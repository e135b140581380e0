//! The encoder's levels as the decoder reads them, and the cells that become its queries.

use railkit_kernels::ops::SamplingLevel;
use railkit_nn::{Conv, Element, Init, Linear, Tensor};

use super::super::anchors::Anchors;
use super::super::layers::conv_norm;
use super::Decoder;
use crate::Level;

pub(super) struct Memory {
    /// `[images, cells, channels]`, level after level.
    pub tokens: Tensor,
    pub levels: Vec<SamplingLevel>,
}

impl Decoder {
    pub(super) fn memory(&self, mut levels: Vec<Level>) -> Memory {
        let (settings, given) = (self.settings(), levels.len());
        let coarsest = levels[given - 1].maps.clone();
        coarsest.require(given <= settings.num_levels, &"num_levels", || {
            format!("it is {}, but the encoder gives {given} levels", settings.num_levels)
        });
        let project = |maps: &Tensor, index: usize, kernel: usize, stride: usize| {
            let conv = Conv::new(settings.hidden_dim, kernel).stride(stride);
            let conv = self.xavier().map_or(conv, |init| conv.init(init));
            conv_norm(maps, format_args!("input_proj.{index}"), conv)
        };
        for (index, Level { maps, .. }) in levels.iter_mut().enumerate() {
            if !matches!(self, Self::DFine(..)) || maps.dims().c != settings.hidden_dim {
                *maps = project(maps, index, 1, 1);
            }
        }
        for index in given..settings.num_levels {
            let Level { stride, maps } = &levels[index - 1];
            let maps = project(if index == given { &coarsest } else { maps }, index, 3, 2);
            levels.push(Level { stride: 2 * stride, maps });
        }
        if let Some(size) = settings.eval_spatial_size.filter(|_| !matches!(self, Self::V1(_))) {
            let maps = levels.iter().map(|level| size.map(|side| (side / level.stride).max(1)));
            Anchors::declare(&coarsest, &Vec::from_iter(maps), settings.eps);
        }
        let tokens = Vec::from_iter(levels.iter().map(|level| level.maps.flatten(1, 2)));
        let levels = levels.iter().zip(settings.points()).map(|(Level { maps, .. }, points)| {
            SamplingLevel { height: maps.dims().h, width: maps.dims().w, points }
        });
        Memory { tokens: Tensor::cat(&tokens, 1), levels: levels.collect() }
    }

    /// The queries' content, and the encoder's logits and boxes for them.
    pub(super) fn choose_queries(
        &self,
        Memory { tokens, levels }: &Memory,
    ) -> (Tensor, [Tensor; 2]) {
        let settings = self.settings();
        let anchors =
            Anchors::new(levels.iter().map(|level| [level.height, level.width]), settings.eps);
        let is_valid = anchors.is_valid(tokens);
        let [linear, norm] =
            if matches!(self, Self::V1(_)) { ["0", "1"] } else { ["proj", "norm"] };
        let scored = |tokens: &Tensor, is_valid: &Tensor| {
            let projection = Linear::new(settings.hidden_dim).init(Init::XavierUniform);
            let features = is_valid
                .where_cond(tokens, 0.0)
                .scope("enc_output", |x| x.linear_with(linear, projection).layer_norm(norm));
            let logits = self.scores(&features, "enc_score_head");
            (features, logits)
        };
        let queries = settings.num_queries.min(tokens.size(1));
        let (features, logits) = scored(tokens, &is_valid);
        let (_, cells) = logits.max(-1).topk(queries);
        let (features, logits) = match tokens.is_training() {
            // Scoring the chosen cells again spares the backward pass all the others.
            true => scored(&tokens.gather(1, &cells), &is_valid.gather(1, &cells)),
            false => (features.gather(1, &cells), logits.gather(1, &cells)),
        };
        let boxes =
            self.box_head(&features, "enc_bbox_head", 4) + anchors.logits(tokens).gather(1, &cells);

        let content = if settings.learn_query_content {
            let shape = [settings.num_queries, settings.hidden_dim];
            let learnt = tokens.parameter("tgt_embed.weight", &shape, Init::XavierUniform);
            learnt.narrow(0, 0, queries).expand(features.shape()).cast(Element::Activation)
        } else {
            features.detach()
        };
        (content, [logits, boxes.sigmoid()])
    }
}
