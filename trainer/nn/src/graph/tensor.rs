//! The symbolic tensors that a definition works on. Their operations are in `ops/`.

use std::cell::{RefCell, RefMut};
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use railkit_kernels::ops::Dims;

use super::Graph;
use super::layers::Freeze;
use super::operation::{Element, Node, Operation, Source};
use super::recorder::{Purpose, Recorder};
use crate::Result;

/// The most values in one computed tensor, which keeps all sizes in bytes far from overflow.
const MAX_ELEMENTS: usize = 1 << 44;

/// The number of elements in `shape`.
pub(crate) fn elements(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// `shape` as feature maps: the first axis counts images, the last channels, and the one before
/// that columns.
pub(crate) fn dims_of(shape: &[usize]) -> Dims {
    match *shape {
        [] => Dims::new(1, 1, 1, 1),
        [c] => Dims::new(1, 1, 1, c),
        [n, c] => Dims::new(n, 1, 1, c),
        [n, ref rows @ .., w, c] => Dims::new(n, elements(rows), w, c),
    }
}

/// A value in a network's definition. It has a shape but no elements: its methods record
/// operations, and the first mistake is reported when tracing ends.
///
/// Feature maps are laid out as image, row, column, channel. A negative axis counts from the end.
/// A layer declares its tensors by being used, and layers of the same name share them.
#[derive(Clone)]
pub struct Tensor {
    recorder: Rc<RefCell<Recorder>>,
    pub(crate) node: usize,
    shape: Arc<[usize]>,
    element: Element,
}

impl Tensor {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The size of one axis.
    pub fn size(&self, axis: isize) -> usize {
        self.axis("size", axis).map_or(1, |axis| self.shape[axis])
    }

    /// The size of feature maps: images, rows, columns and channels. Tokens count as one row.
    pub fn dims(&self) -> Dims {
        dims_of(&self.shape)
    }

    /// The type of the elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// Whether the definition is traced for training.
    pub fn is_training(&self) -> bool {
        self.recorder().purpose == Purpose::Training
    }

    /// Whether the definition is traced for export, where a [`kernel`](Self::kernel) or a function
    /// [on the host](Self::on_host) must give way to operations on tensors.
    pub fn is_exporting(&self) -> bool {
        self.recorder().purpose == Purpose::Export
    }

    /// The input beside the images that the pass was [given](crate::Feed::with_input) as `name`.
    pub fn input(&self, name: &str) -> Option<Self> {
        let node = self.recorder().inputs.iter().find(|input| input.0 == name)?.1;
        Some(self.at(node))
    }

    /// Runs `layers` on this tensor, with `name` and a dot before the names that they use.
    pub fn scope<T>(&self, name: impl Display, layers: impl FnOnce(&Self) -> T) -> T {
        let inner = format!("{}{name}.", self.recorder.borrow().prefix);
        self.setting(|recorder| &mut recorder.prefix, inner, layers)
    }

    /// Runs `layers` on this tensor, and keeps them or their batch norms out of training.
    pub fn freezing<T>(&self, freeze: Freeze, layers: impl FnOnce(&Self) -> T) -> T {
        let inner = freeze.max(self.recorder().freeze);
        self.setting(|recorder| &mut recorder.freeze, inner, layers)
    }

    /// Runs `layers` on this tensor, with convolutions and linear layers in `f32` whatever the
    /// network's precision is. A `bf16` step is 2.5 pixels of 640, which is too coarse for boxes.
    pub fn without_autocast<T>(&self, layers: impl FnOnce(&Self) -> T) -> T {
        self.setting(|recorder| &mut recorder.without_autocast, true, layers)
    }

    /// Runs `layers` on this tensor, and has an export write their sampling with gathers, for the
    /// runtimes that lack ONNX's `GridSample`.
    pub fn without_grid_sample<T>(&self, layers: impl FnOnce(&Self) -> T) -> T {
        self.setting(|recorder| &mut recorder.without_grid_sample, true, layers)
    }

    /// Makes tracing fail with `reason` at `layer` unless the condition holds.
    pub fn require(&self, holds: bool, layer: &dyn Display, reason: impl FnOnce() -> String) {
        self.check(holds, layer, reason);
    }

    fn setting<S, T>(
        &self,
        field: fn(&mut Recorder) -> &mut S,
        inner: S,
        layers: impl FnOnce(&Self) -> T,
    ) -> T {
        let outer = std::mem::replace(field(&mut self.recorder()), inner);
        let result = layers(self);
        *field(&mut self.recorder()) = outer;
        result
    }

    /// As [`Self::require`], and `None` unless the condition holds.
    pub(crate) fn check(
        &self,
        holds: bool,
        layer: impl Display,
        reason: impl FnOnce() -> String,
    ) -> Option<()> {
        if !holds {
            let reason = reason();
            self.recorder().fail(&layer, reason);
        }
        holds.then_some(())
    }

    /// The result of an operation, or after a mistake a stand-in with which tracing can go on.
    pub(crate) fn attempt(&self, operation: impl FnOnce() -> Option<Self>) -> Self {
        operation().unwrap_or_else(|| self.clone())
    }

    pub(crate) fn axis(&self, operation: &str, axis: isize) -> Option<usize> {
        self.axis_among(self.shape.len(), operation, axis)
    }

    pub(crate) fn axis_among(&self, rank: usize, operation: &str, axis: isize) -> Option<usize> {
        let index = if axis < 0 { rank.wrapping_add_signed(axis) } else { axis as usize };
        self.check(index < rank, operation, || format!("{:?} has no axis {axis}", self.shape))?;
        Some(index)
    }

    pub(crate) fn elements(&self) -> usize {
        elements(&self.shape)
    }

    pub(crate) fn recorder(&self) -> RefMut<'_, Recorder> {
        self.recorder.borrow_mut()
    }

    /// What the node is, if it has no inputs.
    pub(crate) fn source(&self) -> Option<Source> {
        match self.recorder().nodes.get(self.node)?.operation {
            Operation::Source(source) => Some(source),
            _ => None,
        }
    }

    /// Starts a trace.
    pub(crate) fn images(mut recorder: Recorder, dims: Dims) -> Self {
        let mut shape = [dims.n, dims.h, dims.w, dims.c];
        if !(1..=MAX_ELEMENTS).contains(&elements(&shape)) {
            recorder.fail(&"input", format!("a batch of {dims} is empty or too large"));
            shape = [1; 4];
        }
        let (operation, element) = (Operation::Source(Source::Images), Element::Activation);
        recorder.nodes = vec![Node { operation, inputs: Vec::new(), shape: shape.into(), element }];
        Self::resume(recorder)
    }

    /// The first node of a recorder that has some.
    pub(crate) fn resume(recorder: Recorder) -> Self {
        let Node { shape, element, .. } = recorder.nodes[0].clone();
        Self { recorder: Rc::new(RefCell::new(recorder)), node: 0, shape, element }
    }

    /// Ends the trace, and returns its graph and the rest of what it recorded.
    pub(crate) fn finish(&self, outputs: &[Self]) -> Result<(Graph, Recorder)> {
        self.require(!outputs.is_empty(), &"outputs", || "there is none".into());
        let outputs = outputs.iter().map(|output| self.own_node(output)).collect();
        self.take_error()?;
        let mut recorder = self.recorder.take();
        let nodes = std::mem::take(&mut recorder.nodes);
        Ok((Graph { nodes, declarations: recorder.declarations.clone(), outputs }, recorder))
    }

    /// Fails with the first mistake that the trace has recorded.
    pub(crate) fn take_error(&self) -> Result<()> {
        self.recorder().error.take().map_or(Ok(()), Err)
    }

    /// Another node of the same trace.
    pub(crate) fn at(&self, node: usize) -> Self {
        let recorder = self.recorder();
        let Node { shape, element, .. } = &recorder.nodes[node];
        Self { recorder: self.recorder.clone(), node, shape: shape.clone(), element: *element }
    }

    pub(crate) fn record(
        &self,
        operation: Operation,
        inputs: &[&Self],
        shape: &[usize],
        element: Element,
    ) -> Self {
        // Axes of no size must not hide others that are too long to multiply.
        let most = shape.iter().map(|&size| size.max(1)).fold(1, usize::saturating_mul);
        let fits = self
            .check(most <= MAX_ELEMENTS, "result", || format!("the shape {shape:?} is too large"));
        let shape: Arc<[usize]> =
            fits.map_or_else(|| vec![1; shape.len()].into(), |()| shape.into());
        let inputs = inputs.iter().map(|input| self.own_node(input)).collect();
        let nodes = &mut self.recorder().nodes;
        nodes.push(Node { operation, inputs, shape: shape.clone(), element });
        Self { recorder: self.recorder.clone(), node: nodes.len() - 1, shape, element }
    }

    /// The index of `other`, which must be of this trace.
    fn own_node(&self, other: &Self) -> usize {
        if Rc::ptr_eq(&self.recorder, &other.recorder) {
            return other.node;
        }
        match other.recorder().error.take() {
            Some(error) => drop(self.recorder().error.get_or_insert(error)),
            None => self.recorder().fail(&"input", "a tensor comes from another trace".into()),
        }
        0
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({:?}, {:?})", self.shape, self.element)
    }
}
