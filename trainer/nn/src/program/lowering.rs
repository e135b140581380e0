//! What each node of a graph has become, while its program is written.

use std::sync::Arc;

use railkit_kernels::DType;
use railkit_kernels::ops::{Activation, Binary, Combine, Convert, Operand, Term};

use super::formula::Formula;
use super::frame::Frame;
use super::instructions::{Assembler, Program};
use super::profile::Label;
use super::value::{Home, Precision, Value};
use crate::graph::{Element, Node, Tensor, dims_of, elements};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Lowered {
    Formula(Formula),
    Maps(Maps),
    /// The results of an operation that has several.
    Parts(Vec<Value>),
}

/// A tensor in memory, perhaps with a batch norm that its readers apply on the way.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Maps {
    Plain(Value),
    Normalised { input: Value, affine: Value, activation: Activation },
    NormGradient { grad: Value, input: Value, slopes: Value },
}

impl Maps {
    pub fn read<'a>(self, frame: &Frame<'a>) -> Result<Operand<'a>> {
        Ok(match self {
            Self::Plain(values) => Operand::Plain(frame.read(values)?),
            Self::Normalised { input, affine, activation } => Operand::Normalised {
                input: frame.read(input)?,
                affine: frame.read(affine)?,
                activation,
            },
            Self::NormGradient { grad, input, slopes } => Operand::NormGradient {
                grad: frame.read(grad)?,
                input: frame.read(input)?,
                slopes: frame.read(slopes)?,
            },
        })
    }
}

impl From<Value> for Lowered {
    fn from(value: Value) -> Self {
        Self::Maps(Maps::Plain(value))
    }
}

impl From<Formula> for Lowered {
    fn from(formula: Formula) -> Self {
        Self::Formula(formula)
    }
}

pub(crate) struct Lowering {
    /// Any tensor of the graph, to which gradient rules add.
    pub graph: Tensor,
    /// The type in which the images come, if they must first be copied to the device.
    pub staged_images: Option<DType>,
    /// The images' random keys, once they are on the device.
    pub keys: Option<Value>,
    precision: Precision,
    states: Vec<Option<Lowered>>,
    assembler: Assembler,
}

impl Lowering {
    pub fn new(graph: Tensor, precision: Precision, staged_images: Option<DType>) -> Self {
        let (states, assembler) = Default::default();
        Self { graph, staged_images, keys: None, precision, states, assembler }
    }

    pub fn finish(self) -> Program {
        self.assembler.finish()
    }

    /// The number of instructions so far.
    pub fn position(&self) -> usize {
        self.assembler.len()
    }

    pub fn node(&self, index: usize) -> Node {
        self.graph.recorder().nodes[index].clone()
    }

    pub fn shape(&self, index: usize) -> Arc<[usize]> {
        self.graph.recorder().nodes[index].shape.clone()
    }

    pub fn is_lowered(&self, index: usize) -> bool {
        self.states.get(index).is_some_and(Option::is_some)
    }

    pub fn set(&mut self, index: usize, state: impl Into<Lowered>) {
        self.states.resize(self.states.len().max(index + 1), None);
        self.states[index] = Some(state.into());
    }

    pub fn state(&self, index: usize) -> Result<&Lowered> {
        self.states.get(index).and_then(Option::as_ref).ok_or_else(|| self.misplaced(index))
    }

    /// The error for a node that is used in a way that no operation records.
    pub fn misplaced(&self, index: usize) -> Error {
        let layer = format!("{:?}", self.node(index).operation);
        Error::Definition { layer, reason: "it has no value at this place".into() }
    }

    pub fn emit(
        &mut self,
        label: Label,
        body: impl Fn(&Frame) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.assembler.emit(label, body)
    }

    pub fn allocate_as(&mut self, dtype: DType, len: usize) -> Value {
        self.assembler.allocate(dtype, len)
    }

    pub fn allocate(&mut self, element: Element, len: usize) -> Value {
        self.allocate_as(self.precision.dtype(element), len)
    }

    /// Room for a node's result, or for its gradient.
    pub fn allocate_like(&mut self, node: &Node) -> Value {
        self.allocate(node.element, elements(&node.shape))
    }

    /// The named tensor with this index.
    pub fn tensor(&self, index: usize) -> Value {
        Value::floats(
            Home::Tensor(index),
            self.graph.recorder().declarations.list[index].elements(),
        )
    }

    /// A node's value, for elementwise functions and views to build on.
    pub fn formula(&mut self, index: usize) -> Result<Formula> {
        let shape = self.shape(index);
        Ok(match *self.state(index)? {
            Lowered::Formula(ref formula) => formula.clone(),
            Lowered::Maps(Maps::Normalised { input, affine, activation }) => {
                let channels = dims_of(&shape).c;
                let (mut formula, mut x) = (Formula::stored(&shape, input), 0);
                // The affine's first row scales, and its second shifts.
                for (row, function) in [Binary::Mul, Binary::Add].into_iter().enumerate() {
                    let row = Formula::stored(&[channels], affine.part(row * channels, channels));
                    let row = formula.include(&row.expand(&shape));
                    x = formula.push(Term::Binary(function, x, row));
                }
                formula.activate(activation, x);
                formula
            }
            _ => Formula::stored(&shape, self.stored(index)?),
        })
    }

    /// A node's value, for kernels that can apply a norm as they read.
    pub fn maps(&mut self, index: usize) -> Result<Maps> {
        match *self.state(index)? {
            Lowered::Maps(maps @ Maps::Normalised { .. }) => Ok(maps),
            _ => Ok(Maps::Plain(self.stored(index)?)),
        }
    }

    /// The memory that holds a node's value already, in any type.
    pub fn contiguous(&self, index: usize) -> Option<Value> {
        match self.state(index).ok()? {
            Lowered::Maps(Maps::Plain(value)) => Some(*value),
            Lowered::Formula(formula) => formula.contiguous(),
            _ => None,
        }
    }

    /// A node's value in row-major memory of its own type. Later readers get the same memory.
    pub fn stored(&mut self, index: usize) -> Result<Value> {
        let node = self.node(index);
        let dtype = self.precision.dtype(node.element);
        if let Some(value) = self.contiguous(index).filter(|value| value.dtype == dtype) {
            return Ok(value);
        }
        let value = self.allocate_like(&node);
        self.write(index, value)?;
        self.set(index, value);
        Ok(value)
    }

    /// The first `N` inputs of `node`, [stored](Self::stored).
    pub fn stored_inputs<const N: usize>(&mut self, node: &Node) -> Result<[Value; N]> {
        let mut values = [Value::floats(Home::Counters, 0); N];
        for (at, value) in values.iter_mut().enumerate() {
            *value = self.stored(node.inputs[at])?;
        }
        Ok(values)
    }

    /// Writes a node's value to `output`.
    pub fn write(&mut self, index: usize, output: Value) -> Result<()> {
        if output.len == 0 {
            return Ok(());
        } else if let Some(input) = self.contiguous(index) {
            return self.convert("convert", input, output, false);
        }
        match self.state(index)?.clone() {
            Lowered::Formula(formula) => self.compute(formula, output, None),
            Lowered::Maps(maps) => {
                self.combine(&self.shape(index), maps, None, Activation::Identity, output)
            }
            Lowered::Parts(_) => Err(self.misplaced(index)),
        }
    }

    /// `runs` is as in [`Pointwise`](railkit_kernels::ops::Pointwise).
    pub fn compute(
        &mut self,
        formula: Formula,
        output: Value,
        runs: Option<[usize; 2]>,
    ) -> Result<()> {
        let label = Label::of_shape("elementwise", formula.shape());
        self.emit(label, move |frame| formula.run(frame, output, runs))
    }

    pub fn convert(
        &mut self,
        name: &'static str,
        input: Value,
        output: Value,
        accumulate: bool,
    ) -> Result<()> {
        self.emit(Label::new(name, input.len), move |frame| {
            frame.run(Convert {
                input: frame.read(input)?,
                output: frame.write(output)?,
                accumulate,
            })
        })
    }

    /// `output = activation(input + residual)`.
    pub fn combine(
        &mut self,
        shape: &[usize],
        input: Maps,
        residual: Option<Maps>,
        activation: Activation,
        output: Value,
    ) -> Result<()> {
        let dims = dims_of(shape);
        self.emit(Label::new("combine", dims), move |frame| {
            let residual = residual.map(|residual| residual.read(frame)).transpose()?;
            let (input, output) = (input.read(frame)?, frame.write(output)?);
            frame.run(Combine { dims, input, residual, activation, output })
        })
    }

    /// Replaces `values` by their sums over all ranks.
    pub fn all_reduce(&mut self, values: Value) -> Result<()> {
        self.emit(Label::new("sum over ranks", values.len), move |frame| {
            let values = frame.write(values)?;
            frame.call(|_, data| {
                let summed = data.feed.ranks.map_or(Ok(()), |(_, all_reduce)| all_reduce(values));
                summed.map_err(Error::Callback)
            })
        })
    }
}
