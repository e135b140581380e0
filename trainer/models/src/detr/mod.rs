//! DETR: a transformer over a backbone's last feature maps, whose queries each predict one object.
//! Its tensors have the names of the Hugging Face hub's files.

mod criterion;
mod positions;
mod postprocessor;
mod settings;
mod transformer;

use railkit_nn::{Conv, Init, Tensor};

pub use self::criterion::DetrCriterion;
use self::positions::Positions;
pub use self::postprocessor::DetrPostprocessor;
pub use self::settings::DetrSettings;
use crate::{Architecture, Backbone, Error, Pretrained, Result};

const BACKBONE: &str = "model.backbone.conv_encoder.model";

/// A detector whose outputs are each query's `logits`, of which the last stands for no object, and its
/// box: centre, width and height as shares of the unpadded image. With `auxiliary_loss`, training
/// adds such a pair for each earlier decoder layer.
pub struct Detr {
    backbone: Box<dyn Backbone>,
    settings: DetrSettings,
}

impl Detr {
    /// Checks the settings of both.
    pub fn new(backbone: Box<dyn Backbone>, settings: DetrSettings) -> Result<Self> {
        backbone.check()?;
        settings.check()?;
        Ok(Self { backbone, settings })
    }

    fn heads(&self, queries: &Tensor) -> [Tensor; 2] {
        let logits = queries.linear("class_labels_classifier", self.settings.num_classes + 1);
        let boxes = queries.without_autocast(|x| {
            x.scope("bbox_predictor.layers", |x| {
                let width = self.settings.d_model;
                x.linear(0, width).relu().linear(1, width).relu().linear(2, 4).sigmoid()
            })
        });
        [logits, boxes]
    }
}

impl Architecture for Detr {
    fn outputs(&self, images: &Tensor) -> Vec<Tensor> {
        let settings @ &DetrSettings { d_model, num_queries, .. } = &self.settings;
        let Some(last) = images.scope(BACKBONE, |images| self.backbone.levels(images)).pop() else {
            return Vec::new();
        };
        let positions = Positions::new(images, last.maps.dims(), d_model);
        let mut layers = last.maps.scope("model", |maps| {
            let tokens = maps.conv("input_projection", Conv::new(d_model, 1).bias()).flatten(1, 2);
            let memory = tokens.scope("encoder", |tokens| settings.encode(tokens, &positions));
            let queries = maps.parameter(
                "query_position_embeddings.weight",
                &[num_queries, d_model],
                Init::Normal(1.0),
            );
            memory.scope("decoder", |memory| settings.decode(&queries, memory, &positions))
        });
        layers.rotate_right(1);
        let supervised =
            if settings.auxiliary_loss && images.is_training() { layers.len() } else { 1 };
        layers.iter().take(supervised).flat_map(|queries| self.heads(queries)).collect()
    }

    fn output_names(&self) -> &[&str] {
        &["logits", "pred_boxes"]
    }

    fn pretrained(&self) -> Option<Pretrained> {
        Some(self.backbone.pretrained().unwrap_or_default().within(BACKBONE))
    }

    fn has_background_row(&self, _: &str) -> bool {
        true
    }
}

/// The logits and the boxes of each head, the last layer's first.
fn heads<'a>(part: &str, outputs: &'a [Tensor]) -> Result<&'a [[Tensor; 2]]> {
    let is_head = |[logits, boxes]: &[Tensor; 2]| match *logits.shape() {
        [images, queries, classes] => classes >= 2 && boxes.shape() == [images, queries, 4],
        _ => false,
    };
    match outputs.as_chunks() {
        (heads @ [_, ..], []) if heads.iter().all(is_head) => Ok(heads),
        _ => Err(Error::Mismatch(format!("{part} needs a model with DETR's logits and boxes"))),
    }
}
