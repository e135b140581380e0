//! An ONNX graph under construction.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;

use prost::Message;
use railkit_kernels::ops::Window;

use super::proto;
use crate::graph::Element;

const PRODUCER: &str = "railkit";

/// Whether `file` begins as an ONNX model that this crate wrote.
pub fn is_own(mut file: impl Read) -> bool {
    // Field 1 is the IR version, in one byte, and field 2 the producer's name, after its length.
    let mut start = [0; 4 + PRODUCER.len()];
    file.read_exact(&mut start).is_ok()
        && matches!(start, [0x08, _, 0x12, length, ref name @ ..]
            if usize::from(length) == name.len() && name == PRODUCER.as_bytes())
}

/// The type of a value's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Float = 1,
    Int = 7,
    Bool = 9,
}

impl Kind {
    pub fn of(element: Element) -> Self {
        match element {
            Element::Bool => Self::Bool,
            Element::Index => Self::Int,
            Element::Activation | Element::Float => Self::Float,
        }
    }
}

/// A setting of a node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Attribute<'a> {
    Float(f32),
    Int(usize),
    Text(&'a str),
    Ints(&'a [usize]),
}

impl Attribute<'_> {
    fn named(self, name: &str) -> proto::Attribute {
        let empty = proto::Attribute { name: name.into(), ..Default::default() };
        match self {
            Self::Float(value) => proto::Attribute { r#type: 1, f: Some(value), ..empty },
            Self::Int(value) => proto::Attribute { r#type: 2, i: Some(value as i64), ..empty },
            Self::Text(value) => proto::Attribute { r#type: 3, s: Some(value.into()), ..empty },
            Self::Ints(values) => proto::Attribute { r#type: 7, ints: signed(values), ..empty },
        }
    }
}

fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

/// An axis of a value: a fixed size, or else the name of one that varies.
pub(super) type Size = Result<usize, String>;

/// Its methods return the names of the values that they add.
#[derive(Default)]
pub(crate) struct Builder {
    graph: RefCell<proto::Graph>,
}

impl Builder {
    pub(super) fn input(&self, name: &str, kind: Kind, shape: Vec<Size>) {
        self.graph.borrow_mut().input.push(described(name, kind, shape));
    }

    pub(super) fn output(&self, name: &str, value: String, kind: Kind, shape: Vec<Size>) {
        let graph = &mut *self.graph.borrow_mut();
        graph.output.push(described(name, kind, shape));
        let (input, output, op_type) = (vec![value], vec![name.into()], "Identity".into());
        graph.node.push(proto::Node {
            input,
            output,
            name: name.into(),
            op_type,
            attribute: Vec::new(),
        });
    }

    pub fn number(&self, value: f32) -> String {
        self.floats(&[], &[value])
    }

    pub fn floats(&self, shape: &[usize], values: &[f32]) -> String {
        self.named_floats(None, shape, values)
    }

    pub(super) fn named_floats(
        &self,
        name: Option<&str>,
        shape: &[usize],
        values: &[f32],
    ) -> String {
        self.initializer(
            name,
            Kind::Float,
            shape,
            values.iter().flat_map(|value| value.to_le_bytes()),
        )
    }

    /// An `i64` constant with one axis.
    pub fn ints(&self, values: &[usize]) -> String {
        self.signed_ints(&signed(values))
    }

    pub(super) fn signed_ints(&self, values: &[i64]) -> String {
        self.initializer(
            None,
            Kind::Int,
            &[values.len()],
            values.iter().flat_map(|value| value.to_le_bytes()),
        )
    }

    /// An operator over sliding windows, such as `Conv` or `MaxPool`.
    pub fn sliding(
        &self,
        operator: &str,
        inputs: &[&str],
        window: Window,
        more: &[(&str, Attribute)],
    ) -> String {
        use Attribute::Ints;
        let (size, stride, padding) = ([window.size; 2], [window.stride; 2], [window.padding; 4]);
        let geometry =
            [("kernel_shape", Ints(&size)), ("strides", Ints(&stride)), ("pads", Ints(&padding))];
        self.op(operator, inputs, &[&geometry, more].concat())
    }

    /// An operator with one result.
    pub fn op(&self, operator: &str, inputs: &[&str], attributes: &[(&str, Attribute)]) -> String {
        let [result] = self.op_with_results(operator, inputs, attributes);
        result
    }

    /// An operator with several results.
    pub fn op_with_results<const N: usize>(
        &self,
        operator: &str,
        inputs: &[&str],
        attributes: &[(&str, Attribute)],
    ) -> [String; N] {
        let nodes = &mut self.graph.borrow_mut().node;
        let name = format!("{operator}_{}", nodes.len());
        let results = std::array::from_fn(|index| format!("{name}_{index}"));
        nodes.push(proto::Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: results.to_vec(),
            name,
            op_type: operator.into(),
            attribute: attributes.iter().map(|(name, value)| value.named(name)).collect(),
        });
        results
    }

    /// The bytes of the model's file.
    pub(super) fn finish(self, metadata: BTreeMap<String, String>) -> Vec<u8> {
        let graph = proto::Graph { name: "main".into(), ..self.graph.into_inner() };
        let model = proto::Model {
            ir_version: 8,
            producer_name: PRODUCER.into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph,
            opset_import: proto::OperatorSet { domain: String::new(), version: 17 },
            metadata_props: metadata
                .into_iter()
                .map(|(key, value)| proto::Entry { key, value })
                .collect(),
        };
        model.encode_to_vec()
    }

    fn initializer(
        &self,
        name: Option<&str>,
        kind: Kind,
        shape: &[usize],
        bytes: impl Iterator<Item = u8>,
    ) -> String {
        let constants = &mut self.graph.borrow_mut().initializer;
        let name = name.map_or_else(|| format!("constant_{}", constants.len()), String::from);
        let (dims, data_type) = (signed(shape), kind as i32);
        constants.push(proto::Tensor {
            dims,
            data_type,
            name: name.clone(),
            raw_data: bytes.collect(),
        });
        name
    }
}

fn described(name: &str, kind: Kind, shape: Vec<Size>) -> proto::ValueInfo {
    let dimension = |size: Size| proto::Dimension {
        dim_value: size.as_ref().ok().map(|&size| size as i64),
        dim_param: size.err(),
    };
    let shape = proto::Shape { dim: shape.into_iter().map(dimension).collect() };
    let tensor_type = proto::TensorType { elem_type: kind as i32, shape };
    proto::ValueInfo { name: name.into(), r#type: proto::Type { tensor_type } }
}
