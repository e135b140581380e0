//! A task as an ONNX model.

use std::collections::BTreeMap;

use railkit_kernels::ops::Dims;
use railkit_nn::onnx::Attribute::{Int, Ints};
use railkit_nn::onnx::{Builder, Element};
use railkit_vision::{Normalization, Size};

use crate::{Result, VisionTask};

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
    /// Whether decoded boxes are cut to the input. One that lay outside gets a score of zero.
    pub clip: bool,
    /// The number of real classes, if the model has more outputs. The others' boxes score zero.
    pub classes: Option<usize>,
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
            clip: false,
            classes: None,
            metadata: BTreeMap::new(),
        }
    }
}

impl VisionTask {
    /// The bytes of an ONNX file, in `f32` and evaluation mode.
    pub fn to_onnx(
        &self,
        Export { size, normalization, decode, clip, classes, metadata }: Export,
    ) -> Result<Vec<u8>> {
        let (graph, dims) =
            (Builder::default(), Dims::new(1, size.height as usize, size.width as usize, 3));
        let mut images = graph.input("images", &[3, dims.h, dims.w]);
        if let Some(Normalization { scale, shift }) = normalization {
            let scaled = graph.node("Mul", &[&images, &graph.floats(&[3, 1, 1], &scale)], &[]);
            images = graph.node("Add", &[&scaled, &graph.floats(&[3, 1, 1], &shift)], &[]);
        }
        let outputs = graph.network(self.network(), &images, dims)?;
        if decode {
            self.postprocessor.export(&graph, &outputs, size)?;
            if clip {
                clip_boxes(&graph, size);
            }
            if let Some((classes, labels)) = classes.zip(graph.output_value("labels")) {
                let is_real = graph.node("Less", &[&labels, &graph.ints(&[classes as i64])], &[]);
                keep_scores(&graph, &is_real);
            }
            return Ok(graph.finish(metadata));
        }
        for (index, output) in outputs.iter().enumerate() {
            let given = self.architecture().output_names().get(index);
            let name = given.map_or_else(|| format!("output{index}"), |&name| name.into());
            match output.dims {
                Dims { h: 1, w: 1, c, .. } if outputs.len() == 1 => {
                    graph.output(
                        &name,
                        &graph.node("Flatten", &[&output.name], &[]),
                        Element::Float,
                        &[c],
                    );
                }
                Dims { h, w, c, .. } => {
                    graph.output(&name, &output.name, Element::Float, &[c, h, w])
                }
            }
        }
        Ok(graph.finish(metadata))
    }
}

/// Cuts a detector's `boxes` to the input after its own decoding, as prediction does.
fn clip_boxes(graph: &Builder, size: Size) {
    let Some(boxes) = graph.output_value("boxes") else { return };
    let node = |operator, inputs: &[&str]| graph.node(operator, inputs, &[]);
    let (width, height) = (size.width as f32, size.height as f32);
    let (zero, far) =
        (graph.floats(&[], &[0.0]), graph.floats(&[4], &[width, height, width, height]));
    let boxes = node("Min", &[&node("Max", &[&boxes, &zero]), &far]);
    graph.replace_output("boxes", &boxes);

    let [near, far] = graph.node_with_results("Split", &[&boxes], &[("axis", Int(2))]);
    let sides = node("Sub", &[&far, &near]);
    let shorter = graph.node("ReduceMin", &[&sides], &[("axes", Ints(&[2])), ("keepdims", Int(0))]);
    keep_scores(graph, &node("Greater", &[&shorter, &zero]));
}

/// Sets the output `scores` to zero where `keep` is false.
fn keep_scores(graph: &Builder, keep: &str) {
    if let Some(scores) = graph.output_value("scores") {
        let kept = graph.node("Where", &[keep, &scores, &graph.floats(&[], &[0.0])], &[]);
        graph.replace_output("scores", &kept);
    }
}
