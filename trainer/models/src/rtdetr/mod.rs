//! RT-DETR and its descendants RT-DETRv2, D-FINE and DEIM. Their settings and tensors have the names
//! of those repositories.
//!
//! An encoder mixes a backbone's levels. The cells that look most like objects become queries, and
//! each layer of a decoder refines their boxes from a few points that it samples within them.

mod anchors;
mod criterion;
mod decoder;
mod decoder_settings;
mod denoising;
mod distribution;
mod encoder;
mod heads;
mod layers;
mod postprocessor;

use railkit_nn::{Graph, Tensor};

pub use self::criterion::{
    CostWeights, HungarianMatcher, Loss, LossSettings, LossWeights, SetCriterion,
};
pub use self::decoder::Decoder;
pub use self::decoder_settings::{
    DecoderSettings, Distributions, OneOrEach, PositionHead, Sampling,
};
pub use self::encoder::{EncoderVersion, HybridEncoder};
pub use self::heads::Heads;
pub use self::postprocessor::TopScores;
use crate::{Architecture, Backbone, Pretrained, Result, TrainingInput, TrainingStep};

const BACKBONE: &str = "backbone";

/// The repository that a model comes from. They read some of the same settings differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// RT-DETR and RT-DETRv2.
    RtDetr,
    /// D-FINE.
    DFine,
    /// DEIM.
    Deim,
}

/// A detector whose outputs are each query's `pred_logits`, and its box: centre, width and height as
/// shares of the input. Training adds all the [`Heads`].
pub struct RtDetr {
    family: Family,
    backbone: Box<dyn Backbone>,
    encoder: HybridEncoder,
    decoder: Decoder,
}

impl RtDetr {
    /// Checks the settings of all three parts.
    pub fn new(
        family: Family,
        backbone: Box<dyn Backbone>,
        encoder: HybridEncoder,
        decoder: Decoder,
    ) -> Result<Self> {
        backbone.check()?;
        encoder.check()?;
        decoder.check()?;
        Ok(Self { family, backbone, encoder, decoder })
    }
}

impl Architecture for RtDetr {
    fn outputs(&self, images: &Tensor) -> Vec<Tensor> {
        let levels = images.scope(BACKBONE, |images| self.backbone.levels(images));
        if levels.is_empty() {
            return Vec::new();
        }
        let levels = images.scope("encoder", |_| self.encoder.encode(levels, self.family));
        images.scope("decoder", |_| self.decoder.decode(levels, self.family))
    }

    fn training_inputs(&self, step: &TrainingStep) -> Result<Vec<TrainingInput>> {
        denoising::inputs(
            self.decoder.settings(),
            self.decoder.box_noise_scale(),
            self.family,
            step,
        )
    }

    fn output_names(&self) -> &[&str] {
        &["pred_logits", "pred_boxes"]
    }

    fn pretrained(&self) -> Option<Pretrained> {
        Some(self.backbone.pretrained().unwrap_or_default().within(BACKBONE))
    }

    fn class_tensors(&self, graph: &Graph) -> Vec<String> {
        let names = graph.tensors().iter().map(|tensor| &tensor.name);
        names
            .filter(|name| name.contains("_score_head.") || self.has_background_row(name))
            .cloned()
            .collect()
    }

    fn has_background_row(&self, tensor: &str) -> bool {
        tensor.ends_with(denoising::EMBEDDING)
    }
}
