//! Joins a convolution with the norm, the residual and the activation that follow it.

use railkit_kernels::ops::{Activation, Binary};

use crate::graph::operation::{ConvLayer, Function, NormLayer, Pool, Source};
use crate::graph::{Graph, Operation};

/// How a node is computed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    /// Not at all: nothing reads it, or a later step has absorbed it.
    Idle,
    Step(Step),
    /// By its own primitive.
    Node,
}

/// The first part of a [`Step`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// Passes its input on to the norm, residual or activation.
    Identity,
    Conv(ConvLayer),
    /// An upsampling's residual is the lateral input.
    Pool(Pool),
}

/// `activation(norm(kind(input)) + residual)`. A step has the index of the last node in it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub kind: Kind,
    pub input: usize,
    pub norm: Option<NormLayer>,
    pub residual: Option<usize>,
    pub activation: Activation,
}

impl Step {
    fn new(kind: Kind, input: usize) -> Self {
        Self { kind, input, norm: None, residual: None, activation: Activation::Identity }
    }

    /// The nodes whose results it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> + use<> {
        [self.input].into_iter().chain(self.residual)
    }

    /// The tensors that can have a gradient.
    pub fn parameters(&self) -> impl Iterator<Item = usize> + use<> {
        let conv = if let Kind::Conv(conv) = self.kind { Some(conv) } else { None };
        let conv = conv.into_iter().flat_map(|conv| [conv.weight].into_iter().chain(conv.bias));
        conv.chain(self.norm.into_iter().flat_map(|norm| [norm.weight, norm.bias]))
    }

    fn is_open(&self) -> bool {
        self.residual.is_none() && self.activation == Activation::Identity
    }
}

/// A norm, sum or activation joins the step before it, if it is that step's only reader.
///
/// Otherwise a sum or an activation of steps is a step by itself, whose kernel applies norms as it reads, and
/// any other is left to a formula.
pub(super) fn fuse(graph: &Graph) -> Vec<Unit> {
    let uses = graph.uses();
    let mut units: Vec<Unit> = Vec::with_capacity(graph.nodes.len());
    for (index, node) in graph.nodes.iter().enumerate() {
        let input = node.inputs.first().copied().unwrap_or(0);
        let is_alike = |&other: &usize| {
            (&graph.nodes[other].shape, graph.nodes[other].element) == (&node.shape, node.element)
        };
        let is_step = |&other: &usize| {
            matches!(units[other], Unit::Step(_))
                || graph.nodes[other].operation == Operation::Source(Source::Images)
        };
        let alone = Step::new(Kind::Identity, input);
        let between_steps = node.inputs.iter().all(is_step).then_some(alone);
        let mut absorb = |source: usize, fits: fn(&Step) -> bool| match units[source] {
            Unit::Step(step) if uses[source] == 1 && fits(&step) => {
                units[source] = Unit::Idle;
                Some(step)
            }
            _ => None,
        };
        let step = match node.operation {
            _ if uses[index] == 0 => None,
            Operation::Conv(conv) => Some(Step::new(Kind::Conv(conv), input)),
            Operation::Pool(pool) => Some(Step::new(Kind::Pool(pool), input)),
            Operation::Norm(norm) => {
                Some(Step { norm: Some(norm), ..absorb(input, takes_norm).unwrap_or(alone) })
            }
            Operation::Pointwise(Function::Activate(activation)) => absorb(input, takes_activation)
                .or(between_steps)
                .map(|step| Step { activation, ..step }),
            Operation::Pointwise(Function::Binary(Binary::Add))
                if node.inputs.iter().all(is_alike) =>
            {
                let other = node.inputs[1];
                // An upsampled term is never written out if the sum joins it, so it has priority.
                let mut choices = [takes_lateral, takes_residual]
                    .into_iter()
                    .flat_map(|fits| [(input, other, fits), (other, input, fits)]);
                let joined =
                    choices.find_map(|(term, rest, fits)| Some((absorb(term, fits)?, rest)));
                let joined = joined.or(between_steps.map(|step| (step, other)));
                joined.map(|(step, rest)| Step { residual: Some(rest), ..step })
            }
            _ => None,
        };
        units.push(step.map_or(if uses[index] == 0 { Unit::Idle } else { Unit::Node }, Unit::Step));
    }
    units
}

fn takes_norm(step: &Step) -> bool {
    let bare = matches!(step.kind, Kind::Conv(ConvLayer { bias: None, .. }));
    bare && step.norm.is_none() && step.is_open()
}

fn takes_lateral(step: &Step) -> bool {
    matches!(step.kind, Kind::Pool(Pool::Upsample)) && step.is_open()
}

fn takes_residual(step: &Step) -> bool {
    step.is_open() && takes_activation(step)
}

fn takes_activation(step: &Step) -> bool {
    matches!(step.kind, Kind::Conv(_) | Kind::Identity) && step.activation == Activation::Identity
}
