//! A graph's nodes as ONNX values: their types, their layout and their sizes for any batch.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;

use super::builder::Attribute::{Int, Ints};
use super::builder::{Builder, Kind, Size};
use crate::graph::{Declaration, Graph, Node, elements};
use crate::{Error, Result};

const IMAGES: &str = "images";

/// An operation's ONNX form.
pub(crate) trait Export {
    fn export(&self, to: Site) -> Result<Exported>;
}

/// The value that a node has become.
#[derive(Clone)]
pub(crate) struct Exported {
    pub name: String,
    pub kind: Kind,
    /// Whether its four axes are in the order that ONNX's convolutions take.
    pub channels_first: bool,
}

impl Exported {
    pub fn floats(name: String) -> Self {
        Self { name, kind: Kind::Float, channels_first: false }
    }

    pub fn maps(name: String) -> Self {
        Self { channels_first: true, ..Self::floats(name) }
    }
}

pub(crate) struct Writer<'a> {
    builder: Builder,
    graph: &'a Graph,
    /// The same for a batch of one more image.
    larger: &'a Graph,
    constants: &'a [Vec<f32>],
    /// The row-major values of the named tensor at an index.
    read: &'a dyn Fn(usize) -> Result<Vec<f32>>,
    values: Vec<Option<Exported>>,
    /// The named tensors that have been written, and the other forms that nodes have been given.
    tensors: RefCell<HashMap<usize, String>>,
    forms: RefCell<HashMap<(usize, Kind, bool), String>>,
}

/// The writer at one node.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    writer: &'a Writer<'a>,
    index: usize,
    pub node: &'a Node,
}

impl<'a> Writer<'a> {
    pub fn new(
        [graph, larger]: [&'a Graph; 2],
        constants: &'a [Vec<f32>],
        read: &'a dyn Fn(usize) -> Result<Vec<f32>>,
    ) -> Self {
        let (builder, tensors, forms) = Default::default();
        let values = vec![None; graph.nodes.len()];
        let writer = Self { builder, graph, larger, constants, read, values, tensors, forms };
        writer.builder.input(IMAGES, Kind::Float, writer.sizes(0, true));
        writer
    }

    pub fn add(&mut self, index: usize, operation: &dyn Export) -> Result<()> {
        let site = Site { writer: self, index, node: &self.graph.nodes[index] };
        self.values[index] = Some(operation.export(site)?);
        Ok(())
    }

    /// The bytes of the file, with the graph's outputs under these names. Feature maps come out
    /// channels first, as the images go in.
    pub fn finish(self, names: &[String], metadata: BTreeMap<String, String>) -> Vec<u8> {
        for (name, &output) in names.iter().zip(&self.graph.outputs) {
            let Node { shape, element, .. } = &self.graph.nodes[output];
            let (kind, are_maps) = (Kind::of(*element), shape.len() == 4);
            self.builder.output(
                name,
                self.form(output, kind, are_maps),
                kind,
                self.sizes(output, are_maps),
            );
        }
        self.builder.finish(metadata)
    }

    /// Each of a node's sizes as `[a, b]`, for `a * images + b`.
    fn growth(&self, index: usize) -> Vec<[i64; 2]> {
        let images = self.graph.nodes[0].shape[0] as i64;
        let sizes = self.graph.nodes[index].shape.iter().zip(&*self.larger.nodes[index].shape);
        let line = |(&size, &larger): (&usize, &usize)| {
            let slope = larger as i64 - size as i64;
            [slope, size as i64 - slope * images]
        };
        sizes.map(line).collect()
    }

    fn sizes(&self, index: usize, channels_first: bool) -> Vec<Size> {
        let size = |line: [i64; 2]| match line {
            [0, fixed] => Ok(fixed as usize),
            [1, 0] => Err("batch".into()),
            [slope, fixed] => Err(format!("{slope}*batch+{fixed}")),
        };
        let mut sizes: Vec<_> = self.growth(index).into_iter().map(size).collect();
        if channels_first {
            sizes[1..].rotate_right(1);
        }
        sizes
    }

    fn value(&self, index: usize) -> &Exported {
        self.values[index].as_ref().expect("a node comes after its inputs")
    }

    /// A node's value in this type and layout. One of fewer axes gains leading ones to be channels first.
    fn form(&self, index: usize, kind: Kind, channels_first: bool) -> String {
        let convert = || {
            let own = self.value(index);
            let shape = &self.graph.nodes[index].shape;
            let to = &self.builder;
            let mut name = own.name.clone();
            if own.kind != kind {
                name = to.op("Cast", &[&name], &[("to", Int(kind as usize))]);
            }
            if own.channels_first != channels_first && (elements(shape) != 1 || shape.len() == 4) {
                if shape.len() < 4 {
                    name = to.op(
                        "Unsqueeze",
                        &[&name, &to.ints(&Vec::from_iter(0..4 - shape.len()))],
                        &[],
                    );
                }
                let order = if channels_first { [0, 3, 1, 2] } else { [0, 2, 3, 1] };
                name = to.op("Transpose", &[&name], &[("perm", Ints(&order))]);
            }
            name
        };
        self.forms.borrow_mut().entry((index, kind, channels_first)).or_insert_with(convert).clone()
    }
}

impl Deref for Site<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.writer.builder
    }
}

/// `at` counts the node's inputs.
impl Site<'_> {
    pub fn images(&self) -> String {
        IMAGES.into()
    }

    /// Makes this node an input of the model.
    pub fn further_input(&self, name: &str) -> Exported {
        let kind = Kind::of(self.node.element);
        self.writer.builder.input(name, kind, self.writer.sizes(self.index, false));
        Exported { name: name.into(), kind, channels_first: false }
    }

    /// An input as it is.
    pub fn input(&self, at: usize) -> Exported {
        self.writer.value(self.node.inputs[at]).clone()
    }

    pub fn kind(&self, at: usize) -> Kind {
        self.input(at).kind
    }

    pub fn is_channels_first(&self, at: usize) -> bool {
        self.input(at).channels_first
    }

    pub fn input_as(&self, at: usize, kind: Kind, channels_first: bool) -> String {
        self.writer.form(self.node.inputs[at], kind, channels_first)
    }

    pub fn input_floats(&self, at: usize) -> String {
        self.input_as(at, Kind::Float, false)
    }

    pub fn input_maps(&self, at: usize) -> String {
        self.input_as(at, Kind::Float, true)
    }

    pub fn input_shape(&self, at: usize) -> &[usize] {
        &self.writer.graph.nodes[self.node.inputs[at]].shape
    }

    pub fn constant(&self, index: usize) -> &[f32] {
        &self.writer.constants[index]
    }

    pub fn declaration(&self, index: usize) -> &Declaration {
        &self.writer.graph.tensors()[index]
    }

    /// The named tensor with this index, under its own name.
    pub fn tensor(&self, index: usize) -> Result<String> {
        if let Some(name) = self.writer.tensors.borrow().get(&index) {
            return Ok(name.clone());
        }
        let Declaration { name, shape, .. } = self.declaration(index);
        let name = self.named_floats(Some(name), shape, &(self.writer.read)(index)?);
        self.writer.tensors.borrow_mut().insert(index, name.clone());
        Ok(name)
    }

    /// The size of one of the node's axes, which must not depend on the batch.
    pub fn fixed_size(&self, axis: usize) -> Result<usize> {
        self.writer.sizes(self.index, false).swap_remove(axis).map_err(|_| {
            Error::Export(format!(
                "{:?} takes a number of elements that depends on the batch size",
                self.node.operation
            ))
        })
    }

    /// The node's shape as a value.
    pub fn shape(&self) -> String {
        let growth = self.writer.growth(self.index);
        let [slopes, fixed] = [0, 1].map(|at| Vec::from_iter(growth.iter().map(|line| line[at])));
        if slopes.iter().all(|&slope| slope == 0) {
            return self.signed_ints(&fixed);
        }
        let images = self.op("Shape", &[IMAGES], &[("end", Int(1))]);
        let grown = self.op("Mul", &[&images, &self.signed_ints(&slopes)], &[]);
        self.op("Add", &[&grown, &self.signed_ints(&fixed)], &[])
    }

    /// `value` in the node's shape.
    pub fn reshape(&self, value: &str) -> String {
        let growth = self.writer.growth(self.index);
        // Runtimes infer more from a constant, in which -1 stands for the one size that varies.
        if growth.iter().filter(|[slope, _]| *slope != 0).count() == 1
            && !self.node.shape.contains(&0)
        {
            let sizes = growth.iter().map(|&[slope, fixed]| if slope == 0 { fixed } else { -1 });
            return self.op("Reshape", &[value, &self.signed_ints(&Vec::from_iter(sizes))], &[]);
        }
        self.op("Reshape", &[value, &self.shape()], &[("allowzero", Int(1))])
    }
}
