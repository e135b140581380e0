//! The symbolic feature maps that a definition works on.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use railkit_kernels::ops::{Activation, ConvShape, Dims, Window};

use crate::graph::{ConvLayer, Declaration, Node, NormLayer, Operation, Role};
use crate::{Conv, Error, Freeze, Graph, Init, Norm, Result};

/// The most values in one named tensor: 8 GB.
const MAX_ELEMENTS: usize = 1 << 31;

#[derive(Default)]
struct Recorder {
    graph: Graph,
    indices: HashMap<String, usize>,
    /// The open scopes, each followed by a dot.
    prefix: String,
    freeze: Freeze,
    error: Option<Error>,
}

impl Recorder {
    fn require(&mut self, holds: bool, layer: &dyn Display, reason: impl FnOnce() -> String) {
        if !holds && self.error.is_none() {
            let layer = format!("{}{layer}", self.prefix);
            self.error = Some(Error::Definition { layer, reason: reason() });
        }
    }

    fn declare(
        &mut self,
        layer: &dyn Display,
        part: &str,
        shape: &[usize],
        role: Role,
        init: Init,
    ) -> usize {
        let name = format!("{}{layer}.{part}", self.prefix);
        let elements = shape.iter().copied().fold(1, usize::saturating_mul);
        self.require((1..=MAX_ELEMENTS).contains(&elements), layer, || {
            format!("its {part} of shape {shape:?} is empty or too large")
        });
        let index = *self.indices.entry(name.clone()).or_insert(self.graph.tensors.len());
        if index == self.graph.tensors.len() {
            self.graph.tensors.push(Declaration { name, shape: shape.to_vec(), role, init });
        }
        let earlier = self.graph.tensors[index].shape.clone();
        self.require(earlier == shape, layer, || {
            format!("its {part} has the shape {shape:?} here, but {earlier:?} where the name was first used")
        });
        index
    }
}

/// A batch of feature maps in a network's definition. It has a size but no values: its methods
/// record operations in a [`Graph`], and the first mistake is reported when tracing ends.
///
/// A layer declares its tensors by being used, and layers of the same name share them.
#[derive(Clone)]
pub struct Tensor {
    recorder: Rc<RefCell<Recorder>>,
    node: usize,
    dims: Dims,
}

impl Graph {
    /// Records what `definition` does to an input of `dims`. Nothing is computed.
    pub fn trace(dims: Dims, definition: impl FnOnce(&Tensor) -> Vec<Tensor>) -> Result<Self> {
        let input = Tensor::input(dims);
        input.finish(&definition(&input))
    }
}

impl Tensor {
    /// The size: images, rows, columns and channels.
    pub fn dims(&self) -> Dims {
        self.dims
    }

    /// Runs `layers` on this tensor, with `name` and a dot before the names that they use.
    pub fn scope<T>(&self, name: impl Display, layers: impl FnOnce(&Self) -> T) -> T {
        let outer = self.recorder.borrow().prefix.clone();
        self.recorder.borrow_mut().prefix = format!("{outer}{name}.");
        let result = layers(self);
        self.recorder.borrow_mut().prefix = outer;
        result
    }

    /// Runs `layers` on this tensor, and keeps them or their norms out of training.
    pub fn freezing<T>(&self, freeze: Freeze, layers: impl FnOnce(&Self) -> T) -> T {
        let outer = self.recorder.borrow().freeze;
        self.recorder.borrow_mut().freeze = outer.max(freeze);
        let result = layers(self);
        self.recorder.borrow_mut().freeze = outer;
        result
    }

    /// A convolution, with the tensors `NAME.weight` and perhaps `NAME.bias`.
    pub fn conv(&self, name: impl Display, conv: Conv) -> Self {
        self.weighted(&name, conv, 4)
    }

    /// A linear layer with a bias, applied to each pixel.
    pub fn linear(&self, name: impl Display, outputs: usize) -> Self {
        self.weighted(&name, Conv::new(outputs, 1).bias(), 2)
    }

    /// A batch norm with PyTorch's defaults and its five tensors.
    pub fn norm(&self, name: impl Display) -> Self {
        self.norm_with(name, Norm::default())
    }

    /// A batch norm with other settings.
    pub fn norm_with(&self, name: impl Display, Norm { momentum, eps, gain }: Norm) -> Self {
        let layer = {
            let (mut recorder, channels) = (self.recorder.borrow_mut(), [self.dims.c]);
            let frozen = recorder.freeze >= Freeze::Norms;
            let learnt = if frozen { Role::Frozen } else { Role::Trained };
            let mut declare = |part, shape: &[usize], role, value| {
                recorder.declare(&name, part, shape, role, Init::Constant(value))
            };
            NormLayer {
                weight: declare("weight", &channels, learnt, gain),
                bias: declare("bias", &channels, learnt, 0.0),
                mean: declare("running_mean", &channels, Role::Statistic, 0.0),
                variance: declare("running_var", &channels, Role::Statistic, 1.0),
                batches: declare("num_batches_tracked", &[], Role::Counter, 0.0),
                momentum,
                eps,
                frozen,
            }
        };
        self.record(Operation::Norm(layer), &[], self.dims)
    }

    /// `max(x, 0)`.
    pub fn relu(&self) -> Self {
        self.record(Operation::Activate(Activation::Relu), &[], self.dims)
    }

    /// `min(max(x, 0), 6)`.
    pub fn relu6(&self) -> Self {
        self.record(Operation::Activate(Activation::Relu6), &[], self.dims)
    }

    /// The sum with a tensor of the same size.
    pub fn add(&self, other: &Self) -> Self {
        self.require(self.is_beside(other), &"add", || "a term comes from another trace".into());
        self.require(self.dims == other.dims, &"add", || {
            format!("the terms have the sizes {} and {}", self.dims, other.dims)
        });
        self.record(Operation::Add, &[other.node], self.dims)
    }

    /// The largest value in each square window.
    pub fn max_pool(&self, size: usize, stride: usize, padding: usize) -> Self {
        let window = Window::new(size, stride, padding);
        self.require_fit(&"max_pool", window);
        self.record(Operation::MaxPool(window), &[], window.output(self.dims))
    }

    /// The mean of each channel over each whole image, as one pixel.
    pub fn average_pool(&self) -> Self {
        self.record(Operation::AveragePool, &[], Dims { h: 1, w: 1, ..self.dims })
    }

    /// Repeats pixels until there are as many rows and columns as in `size`.
    pub fn upsample_to(&self, size: Dims) -> Self {
        self.require(self.dims.h <= size.h && self.dims.w <= size.w, &"upsample_to", || {
            format!("{} is larger than {size}", self.dims)
        });
        self.record(Operation::Upsample, &[], Dims { h: size.h, w: size.w, ..self.dims })
    }

    /// Makes tracing fail with `reason` at `layer` unless the condition holds.
    pub fn require(&self, holds: bool, layer: &dyn Display, reason: impl FnOnce() -> String) {
        if !holds {
            let reason = reason();
            self.recorder.borrow_mut().require(false, layer, || reason);
        }
    }

    pub(crate) fn input(dims: Dims) -> Self {
        let mut recorder = Recorder::default();
        recorder.graph.nodes.push(Node { operation: Operation::Input, inputs: Vec::new(), dims });
        let filled = ![dims.n, dims.h, dims.w, dims.c].contains(&0);
        recorder.require(filled, &"input", || format!("a batch of {dims} is empty"));
        Self { recorder: Rc::new(RefCell::new(recorder)), node: 0, dims }
    }

    pub(crate) fn finish(&self, outputs: &[Self]) -> Result<Graph> {
        let own = !outputs.is_empty() && outputs.iter().all(|output| self.is_beside(output));
        self.require(own, &"outputs", || "there is none, or one comes from another trace".into());
        let Recorder { graph, error, .. } = self.recorder.take();
        let outputs = outputs.iter().map(|output| output.node).collect();
        error.map_or(Ok(Graph { outputs, ..graph }), Err)
    }

    /// A convolution whose weights have `rank` axes in a state dict.
    fn weighted(&self, name: &dyn Display, conv: Conv, rank: usize) -> Self {
        let shape = match conv.filters {
            Some(filters) => ConvShape::new(self.dims, filters, conv.kernel),
            None => ConvShape::depthwise(self.dims, conv.kernel),
        };
        let shape = shape.stride(conv.stride).padding(conv.padding);
        self.require_fit(name, shape.window);
        let layer = {
            let (mut recorder, Dims { n, h, w, c }) = (self.recorder.borrow_mut(), shape.weights());
            let frozen = recorder.freeze == Freeze::Everything;
            let role = if frozen { Role::Frozen } else { Role::Trained };
            let default = Init::Uniform((c as f32 * h as f32 * w as f32).sqrt().recip());
            let [init, bias_init] = [conv.init, conv.bias_init].map(|init| init.unwrap_or(default));
            let weight = recorder.declare(name, "weight", &[n, c, h, w][..rank], role, init);
            let bias = conv.has_bias.then(|| recorder.declare(name, "bias", &[n], role, bias_init));
            ConvLayer { shape, weight, bias }
        };
        self.record(Operation::Conv(layer), &[], shape.output())
    }

    fn require_fit(&self, layer: &dyn Display, window: Window) {
        let (Window { size, stride, padding, .. }, output) = (window, window.output(self.dims));
        self.require(padding < size && output.h > 0 && output.w > 0, layer, || {
            let window = format!("size {size}, stride {stride} and padding {padding}");
            format!("a window of {window} does not fit an input of {}", self.dims)
        });
    }

    fn is_beside(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.recorder, &other.recorder)
    }

    fn record(&self, operation: Operation, more_inputs: &[usize], dims: Dims) -> Self {
        let nodes = &mut self.recorder.borrow_mut().graph.nodes;
        nodes.push(Node { operation, inputs: [&[self.node], more_inputs].concat(), dims });
        Self { recorder: self.recorder.clone(), node: nodes.len() - 1, dims }
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({})", self.dims)
    }
}
