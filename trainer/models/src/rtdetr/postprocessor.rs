//! The queries as detections.

use railkit_nn::Tensor;
use railkit_vision::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::boxes::{extents, to_corners};
use crate::error::{only, within};
use crate::{Decoded, Error, Postprocessor, Result};

/// Takes the pairs of a query and a class that score highest. A box may so appear under two labels.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TopScores {
    /// The most detections for an image.
    pub num_top_queries: usize,
    /// Only true is possible: a score is the sigmoid of its logit.
    pub use_focal_loss: bool,
    /// Makes no difference here: results have the ids of the data's categories.
    pub remap_mscoco_category: bool,
    /// Makes no difference: the classes follow from the model.
    pub num_classes: Option<usize>,
}

impl Default for TopScores {
    fn default() -> Self {
        Self {
            num_top_queries: 300,
            use_focal_loss: true,
            remap_mscoco_category: false,
            num_classes: None,
        }
    }
}

impl Postprocessor for TopScores {
    fn decode(&self, outputs: &[Tensor], size: Size) -> Result<Decoded> {
        let mismatch =
            || Error::Mismatch("this postprocessor needs each query's logits and box".into());
        let [logits, boxes] = outputs.first_chunk().ok_or_else(mismatch)?;
        let (queries, classes) = match *logits.shape() {
            [images, queries, classes] if boxes.shape() == [images, queries, 4] => {
                (queries, classes)
            }
            _ => return Err(mismatch()),
        };
        let (best, pairs) = logits.flatten(1, 2).topk(self.num_top_queries.min(queries * classes));
        // Tables keep an exported model from dividing indices, which 16 bits would round.
        let [rows, labels] =
            [logits.arange(queries).unsqueeze(1), logits.arange(classes)].map(|table| {
                table.expand(&[queries, classes]).reshape(&[1, queries * classes]).gather(1, &pairs)
            });
        let sides = extents(boxes, size);
        Ok(Decoded::Detections {
            boxes: to_corners(&boxes.gather(1, &rows)) * sides,
            scores: best.sigmoid(),
            labels,
        })
    }

    fn check(&self) -> Result<()> {
        within("num_top_queries", self.num_top_queries, 1..=10_000)?;
        only("use_focal_loss", self.use_focal_loss, true)
    }
}
