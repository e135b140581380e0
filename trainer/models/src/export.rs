//! A task as an ONNX model.

use std::collections::BTreeMap;

use railkit_kernels::ops::Dims;
use railkit_nn::{BoxError, Element, Tensor};
use railkit_vision::{Normalization, Size};

use crate::boxes::extents;
use crate::{Decoded, Result, VisionTask};

const NO_CANDIDATES: &str = "of the detectors, only CenterNet has a form that OpenCV 4 runs";
const NO_BOXES: &str = "suppression and original sizes are only for a detector's final boxes";

/// What [`VisionTask::to_onnx`] puts around the network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// The size of the input `images`, which is `f32` and laid out as image, channel, row, column.
    pub size: Size,
    /// If set, the input is RGB from 0 to 255, and the model normalises it.
    pub normalization: Option<Normalization>,
    /// Whether the outputs are the postprocessor's rather than the network's.
    pub decode: bool,
    /// Whether a detector's decoding stops at its [candidates](crate::Postprocessor::candidates),
    /// which OpenCV 4 needs.
    pub candidates: bool,
    /// If set, a decoded box that overlaps a better one of any class by more than this scores zero.
    pub nms_iou: Option<f32>,
    /// Whether decoded boxes are cut to the input. One that lay outside gets a score of zero.
    pub clip: bool,
    /// The number of real classes, if the model has more outputs. The others' boxes score zero.
    pub classes: Option<usize>,
    /// Whether the model has the interface of RT-DETR's and D-FINE's own exports. It then also takes
    /// `orig_target_sizes`, each picture's width and height, and gives `labels`, `boxes` in that
    /// picture's pixels, and `scores`.
    pub takes_original_sizes: bool,
    /// Whether deformable attention uses ONNX's `GridSample`, which some runtimes lack.
    pub grid_sample: bool,
    /// Stored with the model.
    pub metadata: BTreeMap<String, String>,
}

impl Export {
    /// The network alone, for any number of images of `size`.
    pub fn new(size: Size) -> Self {
        Self {
            size,
            normalization: None,
            decode: false,
            candidates: false,
            nms_iou: None,
            clip: false,
            classes: None,
            takes_original_sizes: false,
            grid_sample: true,
            metadata: BTreeMap::new(),
        }
    }

    fn normalised(&self, images: &Tensor) -> Tensor {
        let Some(Normalization { scale, shift }) = self.normalization else {
            return images.clone();
        };
        // Older OpenCV cannot add axes to a constant.
        let by_channel = |values| images.constant(&[1, 1, 1, 3], values);
        images * by_channel(scale) + by_channel(shift)
    }

    fn detection_outputs(&self, mut boxes: Tensor, mut scores: Tensor, labels: Tensor) -> Outputs {
        if self.clip {
            (boxes, scores) = clipped(&boxes, &scores, self.size);
        }
        if let Some(classes) = self.classes {
            scores = labels.lt(classes as f32).where_cond(scores, 0.0);
        }
        if let Some(max_iou) = self.nms_iou {
            let one_class = &labels * 0.0;
            scores = scores.suppress_overlaps(&boxes, (&one_class, 1), max_iou, 0.0);
        }
        let labels = labels.cast(Element::Index);
        if self.takes_original_sizes {
            let boxes = in_originals(&boxes, self.size);
            return named([("labels", labels), ("boxes", boxes), ("scores", scores)]);
        }
        named([("boxes", boxes), ("scores", scores), ("labels", labels)])
    }

    fn candidate_outputs(&self, [boxes, mut scores]: [Tensor; 2]) -> Outputs {
        let columns = scores.size(-1);
        if let Some(classes) = self.classes.filter(|&classes| classes < columns) {
            let is_real = Vec::from_iter((0..columns).map(|class| f32::from(class < classes)));
            scores = &scores * scores.constant(&[1, 1, columns], is_real);
        }
        named([("boxes", boxes), ("scores", scores)])
    }
}

type Outputs = Vec<(String, Tensor)>;

fn named<const N: usize>(outputs: [(&str, Tensor); N]) -> Outputs {
    outputs.map(|(name, output)| (name.into(), output)).into()
}

impl VisionTask {
    /// The bytes of an ONNX file, in `f32` and evaluation mode.
    pub fn to_onnx(&self, mut export: Export) -> Result<Vec<u8>> {
        let metadata = std::mem::take(&mut export.metadata);
        let model = |images: &Tensor, network: &dyn Fn(&Tensor) -> Vec<Tensor>| {
            let input = export.normalised(images);
            let outputs = if export.grid_sample {
                network(&input)
            } else {
                input.without_grid_sample(network)
            };
            self.exported_outputs(outputs, &export)
        };
        let dims = Dims::new(1, export.size.height as usize, export.size.width as usize, 3);
        Ok(self.network().to_onnx(dims, model, metadata)?)
    }

    fn exported_outputs(&self, outputs: Vec<Tensor>, export: &Export) -> Result<Outputs, BoxError> {
        let decoded = export.decode.then(|| self.postprocessor.decode(&outputs, export.size));
        Ok(match decoded.transpose()? {
            Some(Decoded::Detections { boxes, scores, labels }) if !export.candidates => {
                export.detection_outputs(boxes, scores, labels)
            }
            _ if export.nms_iou.is_some() || export.takes_original_sizes => {
                return Err(NO_BOXES.into());
            }
            Some(Decoded::Detections { .. }) => {
                let candidates = self.postprocessor.candidates(&outputs, export.size)?;
                export.candidate_outputs(candidates.ok_or(NO_CANDIDATES)?)
            }
            Some(Decoded::Classes(scores)) => named([("scores", scores)]),
            None => self.raw_outputs(outputs),
        })
    }

    fn raw_outputs(&self, mut outputs: Vec<Tensor>) -> Outputs {
        if let [logits] = &mut outputs[..]
            && matches!(logits.shape(), [_, 1, 1, _])
        {
            *logits = logits.flatten(1, 3);
        }
        let names = self.architecture().output_names();
        let name = |index| {
            names.get(index).map_or_else(|| format!("output{index}"), |name: &&str| (*name).into())
        };
        (0..).map(name).zip(outputs).collect()
    }
}

/// Stretches boxes from the input's pixels to those of each picture.
fn in_originals(boxes: &Tensor, Size { width, height }: Size) -> Tensor {
    let sizes = boxes.exported_input("orig_target_sizes", &[boxes.size(0), 2]);
    let factors = sizes / boxes.constant(&[2], [width as f32, height as f32]);
    boxes * Tensor::cat(&[&factors, &factors], 1).unsqueeze(1)
}

/// Cuts boxes to the input, as prediction does. One that has no area left gets a score of zero.
fn clipped(boxes: &Tensor, scores: &Tensor, size: Size) -> (Tensor, Tensor) {
    let far = extents(boxes, size);
    let boxes = boxes.maximum(0.0).minimum(far);
    let [near, far] = boxes.chunk(-1);
    let has_area = (far - near).min(-1).gt(0.0);
    (boxes, has_area.where_cond(scores, 0.0))
}
