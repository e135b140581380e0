//! A task as an ONNX model.

use std::collections::BTreeMap;

use railkit_kernels::ops::Dims;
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
    /// Stored with the model.
    pub metadata: BTreeMap<String, String>,
}

impl Export {
    /// The network alone, for any number of images of `size`.
    pub fn new(size: Size) -> Self {
        Self { size, normalization: None, decode: false, metadata: BTreeMap::new() }
    }
}

impl VisionTask {
    /// The bytes of an ONNX file, in `f32` and evaluation mode.
    pub fn to_onnx(
        &self,
        Export { size, normalization, decode, metadata }: Export,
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
