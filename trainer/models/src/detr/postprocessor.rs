//! DETR's queries as detections.

use railkit_nn::Tensor;
use railkit_vision::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::boxes::to_corners;
use crate::{Decoded, IMAGE_SIZES, Postprocessor, Result};

/// Makes each of DETR's queries one detection, of its most likely class other than "no object".
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DetrPostprocessor {}

impl Postprocessor for DetrPostprocessor {
    fn decode(&self, outputs: &[Tensor], size: Size) -> Result<Decoded> {
        let [logits, boxes] = &super::heads("DETRPostprocessor", outputs)?[0];
        let (scores, labels) = logits.softmax(-1).narrow(-1, 0, logits.size(-1) - 1).topk(1);
        let (scores, order) = scores.squeeze(-1).topk(logits.size(1));

        let whole = || logits.constant(&[1, 2], [size.height as f32, size.width as f32]);
        let sizes = logits.input(IMAGE_SIZES).unwrap_or_else(whole);
        let sides = sizes.index_select(1, &logits.indices(&[4], [1, 0, 1, 0])).unsqueeze(1);
        let boxes = to_corners(&boxes.gather(1, &order)) * sides;
        Ok(Decoded::Detections { boxes, scores, labels: labels.squeeze(-1).gather(1, &order) })
    }
}
