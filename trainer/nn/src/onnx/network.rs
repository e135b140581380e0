//! A network's operations as ONNX operators, unfused: runtimes fold the norms themselves.

use railkit_kernels::ops::{Activation, Dims, Window};

use super::Attribute::{self, Float, Int, Ints, Text};
use super::{Builder, Element};
use crate::graph::{ConvLayer, Node, Operation, Role};
use crate::{Network, Result};

/// Feature maps in an ONNX graph, laid out as image, channel, row, column.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Maps {
    /// The value's name.
    pub name: String,
    /// Its size. The number of images is not fixed in the graph.
    pub dims: Dims,
}

impl Builder {
    /// Adds `network` in evaluation mode, on the value `input` of `dims`. Returns its outputs.
    pub fn network(&self, network: &Network, input: &str, dims: Dims) -> Result<Vec<Maps>> {
        let graph = network.graph(dims)?;
        for tensor in network.read() {
            let (tensor, values) = tensor?;
            let mut shape = tensor.shape.clone();
            if shape.len() == 2 {
                // A linear layer runs as a convolution.
                shape.extend([1, 1]);
            }
            if tensor.role != Role::Counter {
                let bytes = values.into_iter().flat_map(f32::to_le_bytes);
                self.constant(Some(&tensor.name), Element::Float, &shape, bytes);
            }
        }
        let mut maps = vec![Maps { name: input.into(), dims }];
        for node in &graph.nodes[1..] {
            maps.push(Maps { name: self.operation(network, node, &maps), dims: node.dims });
        }
        Ok(graph.outputs.iter().map(|&output| maps[output].clone()).collect())
    }

    /// An operator over sliding windows, such as `Conv` or `MaxPool`.
    pub fn sliding(
        &self,
        operator: &str,
        inputs: &[&str],
        window: Window,
        more: &[(&str, Attribute)],
    ) -> String {
        let (size, stride, padding) = ([window.size; 2], [window.stride; 2], [window.padding; 4]);
        let geometry =
            [("kernel_shape", Ints(&size)), ("strides", Ints(&stride)), ("pads", Ints(&padding))];
        self.node(operator, inputs, &[&geometry, more].concat())
    }

    fn operation(&self, network: &Network, node: &Node, maps: &[Maps]) -> String {
        let name = |tensor: usize| &network.tensors()[tensor].name[..];
        let input = &maps[node.inputs[0]];
        let x = &input.name[..];
        match node.operation {
            Operation::Conv(ConvLayer { shape, weight, bias }) => {
                let inputs: Vec<_> = [x, name(weight)].into_iter().chain(bias.map(name)).collect();
                let groups = if shape.depthwise { shape.filters } else { 1 };
                self.sliding("Conv", &inputs, shape.window, &[("group", Int(groups))])
            }
            Operation::Norm(norm) => {
                let inputs =
                    [x, name(norm.weight), name(norm.bias), name(norm.mean), name(norm.variance)];
                self.node("BatchNormalization", &inputs, &[("epsilon", Float(norm.eps))])
            }
            Operation::Add => self.node("Add", &[x, &maps[node.inputs[1]].name], &[]),
            Operation::Activate(Activation::Relu) => self.node("Relu", &[x], &[]),
            Operation::Activate(Activation::Relu6) => {
                self.node("Clip", &[x, &self.floats(&[], &[0.0]), &self.floats(&[], &[6.0])], &[])
            }
            Operation::MaxPool(window) => self.sliding("MaxPool", &[x], window, &[]),
            Operation::AveragePool => self.node("GlobalAveragePool", &[x], &[]),
            Operation::Upsample => self.upsample(input, node.dims),
            Operation::Input | Operation::Activate(_) => {
                unreachable!("no tensor method records this")
            }
        }
    }

    fn upsample(&self, Maps { name, dims: from }: &Maps, to: Dims) -> String {
        let nearest = [
            ("mode", Text("nearest")),
            ("coordinate_transformation_mode", Text("asymmetric")),
            ("nearest_mode", Text("floor")),
        ];
        // Runtimes have their fast path for whole factors.
        if to.h.is_multiple_of(from.h) && to.w.is_multiple_of(from.w) {
            let scales =
                self.floats(&[4], &[1, 1, to.h / from.h, to.w / from.w].map(|scale| scale as f32));
            return self.node("Resize", &[name, "", &scales], &nearest);
        }
        // Indices are exact, where a runtime's fractional scale might round to another pixel.
        [(2, from.h, to.h), (3, from.w, to.w)].into_iter().fold(
            name.clone(),
            |maps, (axis, from, to)| {
                let sources: Vec<_> = (0..to).map(|at| (at * from / to) as i64).collect();
                self.node("Gather", &[&maps, &self.ints(&sources)], &[("axis", Int(axis))])
            },
        )
    }
}
