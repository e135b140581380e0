//! A network as an ONNX file for any batch size.

use std::collections::BTreeMap;

use railkit_kernels::ops::Dims;

use super::Network;
use crate::graph::{Graph, Node, Operation, Purpose, Tensor};
use crate::onnx::Writer;
use crate::ops::exporter;
use crate::{BoxError, Error, Result};

/// Two traces give each size as a linear function of the batch's, and the third checks that.
const BATCHES: [usize; 3] = [2, 3, 4];

struct Traced {
    graph: Graph,
    constants: Vec<Vec<f32>>,
    names: Vec<String>,
}

impl Network {
    /// The bytes of an ONNX file (opset 17) in `f32` and evaluation mode, for any number of images of
    /// the size in `dims`. Its input, `images`, and all outputs with four axes are channels first.
    ///
    /// `model` is given the images and the network's definition, and returns the named outputs.
    pub fn to_onnx(
        &self,
        dims: Dims,
        model: impl Fn(
            &Tensor,
            &dyn Fn(&Tensor) -> Vec<Tensor>,
        ) -> Result<Vec<(String, Tensor)>, BoxError>,
        metadata: BTreeMap<String, String>,
    ) -> Result<Vec<u8>> {
        let [first, second, third] = BATCHES.map(|n| {
            let images = Tensor::images(self.recorder(Purpose::Export), Dims { n, ..dims });
            let named = model(&images, &self.definition);
            images.take_error()?;
            let (names, outputs): (_, Vec<_>) = named.map_err(Error::Callback)?.into_iter().unzip();
            let (graph, recorder) = images.finish(&outputs)?;
            Ok::<_, Error>(Traced { graph, constants: recorder.constants, names })
        });
        let (first, second) = (first?, second?);
        check_any_batch([&first, &second, &third?])?;

        let read = |index| self.read_tensor(index);
        let mut writer = Writer::new([&first.graph, &second.graph], &first.constants, &read);
        for (index, uses) in first.graph.uses().into_iter().enumerate() {
            let operation = &first.graph.nodes[index].operation;
            match (exporter(operation), operation) {
                _ if uses == 0 => {}
                (Some(exporter), _) => writer.add(index, exporter)?,
                (None, Operation::Custom(custom)) => {
                    return Err(Error::Export(format!(
                        "`{}` is not made of tensor operations; give those where `is_exporting` is true",
                        custom.name
                    )));
                }
                (None, other) => return Err(Error::Export(format!("{other:?} has no ONNX form"))),
            }
        }
        Ok(writer.finish(&first.names, metadata))
    }
}

/// The batch size may show in shapes, and nowhere else.
fn check_any_batch([a, b, c]: [&Traced; 3]) -> Result<()> {
    let bits = |traced: &Traced| {
        Vec::from_iter(traced.constants.iter().flatten().map(|value| value.to_bits()))
    };
    let is_same = |x: &Node, y: &Node| {
        (&x.operation, &x.inputs, x.shape.len()) == (&y.operation, &y.inputs, y.shape.len())
    };
    let agree = |((x, y), z): ((&Node, &Node), &Node)| {
        let is_linear = |axis: usize| x.shape[axis] + z.shape[axis] == 2 * y.shape[axis];
        is_same(x, y) && is_same(y, z) && (0..x.shape.len()).all(is_linear)
    };
    let has_same_parts = |other: &Traced| {
        (other.graph.nodes.len(), &other.graph.outputs, bits(other))
            == (a.graph.nodes.len(), &a.graph.outputs, bits(a))
    };
    let mut nodes = a.graph.nodes.iter().zip(&b.graph.nodes).zip(&c.graph.nodes);
    if has_same_parts(b) && has_same_parts(c) && nodes.all(agree) {
        return Ok(());
    }
    Err(Error::Export(
        "a constant, a number or an operation depends on the batch size; use `expand` and \
         broadcasting"
            .into(),
    ))
}
