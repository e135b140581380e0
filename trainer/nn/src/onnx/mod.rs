//! Writes ONNX models (opset 17): a network, and any nodes of your own before and after it.

mod network;
mod proto;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;

pub use network::Maps;
use prost::Message;

const PRODUCER: &str = "railkit";

/// Whether `file` begins as an ONNX model that a [`Builder`] wrote.
pub fn is_own(mut file: impl Read) -> bool {
    // Field 1 is the IR version, in one byte, and field 2 the producer's name, after its length.
    let mut start = [0; 4 + PRODUCER.len()];
    file.read_exact(&mut start).is_ok()
        && matches!(start, [0x08, _, 0x12, length, ref name @ ..]
            if usize::from(length) == name.len() && name == PRODUCER.as_bytes())
}

/// The type of a value's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// `f32`.
    Float = 1,
    /// `i64`.
    Int = 7,
}

/// A setting of a node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// A number.
    Float(f32),
    /// A whole number.
    Int(usize),
    /// A word.
    Text(&'a str),
    /// Several whole numbers.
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

/// An ONNX graph under construction. Its methods return the names of the values that they add.
#[derive(Debug, Default)]
pub struct Builder {
    graph: RefCell<proto::Graph>,
    /// The value of each output, by the output's name.
    outputs: RefCell<BTreeMap<String, String>>,
}

impl Builder {
    /// Declares an `f32` input of any number of items of `shape`.
    pub fn input(&self, name: &str, shape: &[usize]) -> String {
        self.graph.borrow_mut().input.push(batched(name, Element::Float, shape));
        name.into()
    }

    /// Makes `value`, which holds one item of `shape` per input item, an output.
    pub fn output(&self, name: &str, value: &str, element: Element, shape: &[usize]) {
        self.graph.borrow_mut().output.push(batched(name, element, shape));
        self.replace_output(name, value);
    }

    /// The value that is the output `name`, if there is one.
    pub fn output_value(&self, name: &str) -> Option<String> {
        self.outputs.borrow().get(name).cloned()
    }

    /// Makes `value` the output `name`, in place of an earlier value of the same type and shape.
    pub fn replace_output(&self, name: &str, value: &str) {
        self.outputs.borrow_mut().insert(name.into(), value.into());
    }

    /// An `f32` constant.
    pub fn floats(&self, shape: &[usize], values: &[f32]) -> String {
        self.constant(
            None,
            Element::Float,
            shape,
            values.iter().flat_map(|value| value.to_le_bytes()),
        )
    }

    /// An `i64` constant with one axis.
    pub fn ints(&self, values: &[i64]) -> String {
        self.constant(
            None,
            Element::Int,
            &[values.len()],
            values.iter().flat_map(|value| value.to_le_bytes()),
        )
    }

    /// An operator with one result.
    pub fn node(
        &self,
        operator: &str,
        inputs: &[&str],
        attributes: &[(&str, Attribute)],
    ) -> String {
        let [result] = self.node_with_results(operator, inputs, attributes);
        result
    }

    /// An operator with several results.
    pub fn node_with_results<const N: usize>(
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
    pub fn finish(self, metadata: BTreeMap<String, String>) -> Vec<u8> {
        let mut graph = proto::Graph { name: "main".into(), ..self.graph.into_inner() };
        graph.node.extend(self.outputs.into_inner().into_iter().map(|(name, value)| proto::Node {
            input: vec![value],
            output: vec![name.clone()],
            name,
            op_type: "Identity".into(),
            attribute: Vec::new(),
        }));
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

    fn constant(
        &self,
        name: Option<&str>,
        element: Element,
        shape: &[usize],
        bytes: impl Iterator<Item = u8>,
    ) -> String {
        let constants = &mut self.graph.borrow_mut().initializer;
        let name = name.map_or_else(|| format!("constant_{}", constants.len()), String::from);
        let (dims, data_type) = (signed(shape), element as i32);
        constants.push(proto::Tensor {
            dims,
            data_type,
            name: name.clone(),
            raw_data: bytes.collect(),
        });
        name
    }
}

fn batched(name: &str, element: Element, shape: &[usize]) -> proto::ValueInfo {
    let batch = proto::Dimension { dim_value: None, dim_param: Some("batch".into()) };
    let fixed = signed(shape)
        .into_iter()
        .map(|size| proto::Dimension { dim_value: Some(size), dim_param: None });
    let shape = proto::Shape { dim: [batch].into_iter().chain(fixed).collect() };
    let tensor_type = proto::TensorType { elem_type: element as i32, shape };
    proto::ValueInfo { name: name.into(), r#type: proto::Type { tensor_type } }
}
