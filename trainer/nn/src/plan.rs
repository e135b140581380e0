//! Fuses a graph's nodes into steps, and decides what each step writes and keeps.

use railkit_kernels::Device;
use railkit_kernels::ops::{Activation, Dims, Window};

use crate::Graph;
use crate::graph::{ConvLayer, Declaration, NormLayer, Operation, Role};

/// The first part of a [`Step`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    /// The network's input, or a node that another step has absorbed or that nothing reads.
    Idle,
    /// Passes its input on to the norm, residual or activation.
    Identity,
    Conv(ConvLayer),
    MaxPool(Window),
    AveragePool,
    /// Its residual is the lateral input.
    Upsample,
}

/// `activation(norm(kind(input)) + residual)`. A step has the index of the last node in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) kind: Kind,
    pub(crate) input: usize,
    pub(crate) norm: Option<NormLayer>,
    pub(crate) residual: Option<usize>,
    pub(crate) activation: Activation,
    pub(crate) dims: Dims,
    /// Whether the norm uses the batch's statistics.
    pub(crate) batch_statistics: bool,
    /// Whether a trained tensor is in this step or before it.
    pub(crate) needs_gradient: bool,
    /// Whether a reader needs the result written out, with no norm pending.
    pub(crate) written: bool,
    /// Whether the result outlives its last reader in the forward pass.
    pub(crate) kept: bool,
    /// How often other steps and the outputs read the result.
    pub(crate) readers: usize,
}

impl Step {
    fn new(kind: Kind, input: usize, dims: Dims) -> Self {
        Self {
            kind,
            input,
            norm: None,
            residual: None,
            activation: Activation::Identity,
            dims,
            batch_statistics: false,
            needs_gradient: false,
            written: false,
            kept: false,
            readers: 0,
        }
    }

    /// The steps whose results this one reads.
    pub(crate) fn sources(&self) -> impl Iterator<Item = usize> + use<> {
        (!matches!(self.kind, Kind::Idle)).then_some(self.input).into_iter().chain(self.residual)
    }

    /// The tensors that can have a gradient.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = usize> + use<> {
        let conv = if let Kind::Conv(conv) = self.kind { Some(conv) } else { None };
        let conv = conv.into_iter().flat_map(|conv| [conv.weight].into_iter().chain(conv.bias));
        conv.chain(self.norm.into_iter().flat_map(|norm| [norm.weight, norm.bias]))
    }

    /// Whether one convolution does the whole step, because nothing needs its bare result.
    pub(crate) fn is_folded(&self) -> bool {
        let needs_bare = self.norm.is_some() && (self.batch_statistics || self.needs_gradient);
        matches!(self.kind, Kind::Conv(_)) && !needs_bare
    }

    fn is_open(&self) -> bool {
        self.residual.is_none() && self.activation == Activation::Identity
    }
}

/// The steps for one input size and mode.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<usize>,
    pub(crate) training: bool,
}

impl Plan {
    pub(crate) fn new(
        graph: &Graph,
        tensors: &[Declaration],
        training: bool,
        device: &Device,
    ) -> Self {
        let mut steps = fuse(graph);
        for index in 0..steps.len() {
            let step = steps[index];
            let trained = step.parameters().any(|tensor| tensors[tensor].role == Role::Trained);
            let upstream = step.sources().any(|source| steps[source].needs_gradient);
            steps[index].needs_gradient = training && (trained || upstream);
            steps[index].batch_statistics = training && step.norm.is_some_and(|norm| !norm.frozen);
        }
        for index in 0..steps.len() {
            let step = steps[index];
            let (needs_plain, read_again) = match step.kind {
                Kind::Conv(conv) => (!device.fuses_input(&conv.shape), true),
                _ => (step.norm.is_some(), step.norm.is_some()),
            };
            steps[step.input].written |= needs_plain;
            steps[step.input].kept |= read_again && step.needs_gradient;
            if let Some(residual) = step.residual {
                steps[residual].written |= step.is_folded();
            }
            // Only a convolution's own result can stay pending, and only without a residual.
            steps[index].written |= step.residual.is_some() || matches!(step.kind, Kind::Identity);
            steps[index].kept |= step.needs_gradient
                && (step.norm.is_some() || step.activation != Activation::Identity);
            step.sources().for_each(|source| steps[source].readers += 1);
        }
        for &output in &graph.outputs {
            steps[output].written = true;
            steps[output].readers += 1;
        }
        Self { steps, outputs: graph.outputs.clone(), training }
    }
}

/// How often each node is read on the way to an output.
fn uses(graph: &Graph) -> Vec<usize> {
    let mut uses = vec![0; graph.nodes.len()];
    graph.outputs.iter().for_each(|&output| uses[output] += 1);
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        if uses[index] > 0 {
            node.inputs.iter().for_each(|&input| uses[input] += 1);
        }
    }
    uses
}

/// A norm, sum or activation joins the step before it, if it is that step's only reader.
fn fuse(graph: &Graph) -> Vec<Step> {
    let uses = uses(graph);
    let mut steps: Vec<Step> = Vec::with_capacity(graph.nodes.len());
    for (index, node) in graph.nodes.iter().enumerate() {
        let (input, dims) = (node.inputs.first().copied().unwrap_or(0), node.dims);
        let idle = Step::new(Kind::Idle, 0, dims);
        let mut absorb = |source: usize, fits: fn(&Step) -> bool| {
            (uses[source] == 1 && fits(&steps[source]))
                .then(|| std::mem::replace(&mut steps[source], idle))
        };
        let alone = Step::new(Kind::Identity, input, dims);
        let step = match node.operation {
            _ if uses[index] == 0 => idle,
            Operation::Input => idle,
            Operation::Conv(conv) => Step::new(Kind::Conv(conv), input, dims),
            Operation::MaxPool(window) => Step::new(Kind::MaxPool(window), input, dims),
            Operation::AveragePool => Step::new(Kind::AveragePool, input, dims),
            Operation::Upsample => Step::new(Kind::Upsample, input, dims),
            Operation::Norm(norm) => {
                Step { norm: Some(norm), ..absorb(input, takes_norm).unwrap_or(alone) }
            }
            Operation::Activate(activation) => {
                Step { activation, ..absorb(input, takes_activation).unwrap_or(alone) }
            }
            Operation::Add => {
                let other = node.inputs[1];
                // An upsampled term is never written out if the sum joins it, so it has priority.
                let mut choices = [takes_lateral, takes_residual]
                    .into_iter()
                    .flat_map(|fits| [(input, other, fits), (other, input, fits)]);
                let joined =
                    choices.find_map(|(term, rest, fits)| Some((absorb(term, fits)?, rest)));
                let (step, rest) = joined.unwrap_or((alone, other));
                Step { residual: Some(rest), ..step }
            }
        };
        steps.push(step);
    }
    steps
}

fn takes_norm(step: &Step) -> bool {
    let bare = matches!(step.kind, Kind::Conv(ConvLayer { bias: None, .. }));
    bare && step.norm.is_none() && step.is_open()
}

fn takes_lateral(step: &Step) -> bool {
    matches!(step.kind, Kind::Upsample) && step.is_open()
}

fn takes_residual(step: &Step) -> bool {
    step.is_open() && takes_activation(step)
}

fn takes_activation(step: &Step) -> bool {
    matches!(step.kind, Kind::Conv(_) | Kind::Identity) && step.activation == Activation::Identity
}
