//! A task as an ONNX model.

use std::collections::BTreeMap;

use railkit_kernels::ops::Dims;
use railkit_nn::{Element, Tensor};
use railkit_vision::{Normalization, Size};

use crate::{Decoded, Result, VisionTask};

const NO_CANDIDATES: &str = "of the detectors, only CenterNet has a form that OpenCV 4 runs";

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
}

impl VisionTask {
    /// The bytes of an ONNX file, in `f32` and evaluation mode.
    pub fn to_onnx(
        &self,
        Export {
            size,
            normalization,
            decode,
            candidates,
            nms_iou,
            clip,
            classes,
            takes_original_sizes,
            grid_sample,
            metadata,
        }: Export,
    ) -> Result<Vec<u8>> {
        let model = |images: &Tensor, network: &dyn Fn(&Tensor) -> Vec<Tensor>| {
            let normalised = normalization.map(|Normalization { scale, shift }| {
                // Older OpenCV cannot add axes to a constant.
                let by_channel = |values| images.constant(&[1, 1, 1, 3], values);
                images * by_channel(scale) + by_channel(shift)
            });
            let input = normalised.as_ref().unwrap_or(images);
            let outputs =
                if grid_sample { network(input) } else { input.without_grid_sample(network) };
            if !decode {
                return Ok(self.raw_outputs(outputs));
            }
            let named = match self.postprocessor.decode(&outputs, size)? {
                Decoded::Classes(scores) => vec![("scores", scores)],
                Decoded::Detections { .. } if candidates => {
                    let [boxes, scores] =
                        self.postprocessor.candidates(&outputs, size)?.ok_or(NO_CANDIDATES)?;
                    vec![("boxes", boxes), ("scores", scores)]
                }
                Decoded::Detections { mut boxes, mut scores, labels } => {
                    if clip {
                        (boxes, scores) = clipped(&boxes, &scores, size);
                    }
                    if let Some(classes) = classes {
                        scores = labels.lt(classes as f32).where_cond(scores, 0.0);
                    }
                    if let Some(max_iou) = nms_iou {
                        scores =
                            scores.suppress_overlaps(&boxes, (&(&labels * 0.0), 1), max_iou, 0.0);
                    }
                    let labels = ("labels", labels.cast(Element::Index));
                    match takes_original_sizes {
                        true => {
                            vec![labels, ("boxes", in_originals(&boxes, size)), ("scores", scores)]
                        }
                        false => vec![("boxes", boxes), ("scores", scores), labels],
                    }
                }
            };
            Ok(named.into_iter().map(|(name, output)| (name.into(), output)).collect())
        };
        let dims = Dims::new(1, size.height as usize, size.width as usize, 3);
        Ok(self.network().to_onnx(dims, model, metadata)?)
    }

    fn raw_outputs(&self, mut outputs: Vec<Tensor>) -> Vec<(String, Tensor)> {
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
fn clipped(boxes: &Tensor, scores: &Tensor, Size { width, height }: Size) -> (Tensor, Tensor) {
    let far = boxes.constant(&[4], [width, height, width, height].map(|side| side as f32));
    let boxes = boxes.maximum(0.0).minimum(far);
    let [near, far] = boxes.chunk(-1);
    let has_area = (far - near).min(-1).gt(0.0);
    (boxes, has_area.where_cond(scores, 0.0))
}
