//! From a graph to the program of its forward and backward pass.

mod backward;
mod flow;
mod forward;
mod fusion;

use std::sync::Arc;

use railkit_kernels::{DType, Device};

use self::flow::Flow;
use self::fusion::{Step, Unit};
use crate::Result;
use crate::graph::operation::Source;
use crate::graph::{
    Declarations, Graph, Node, Operation, Purpose, Recorder, Role, Tensor, elements,
};
use crate::ops::{passes_gradients, primitive};
use crate::program::{Formula, Label, Lowering, Precision, Program, Store, Value};

/// What a plan depends on, beside its graph.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Conditions {
    pub training: bool,
    pub precision: Precision,
    pub scales_loss: bool,
    pub synchronises_norms: bool,
    /// The type in which the images come, if they must first be copied to the device.
    pub staged_images: Option<DType>,
}

pub(crate) struct Plan {
    nodes: Vec<Node>,
    outputs: Vec<usize>,
    conditions: Conditions,
    pub program: Program,
    pub results: Vec<(Arc<[usize]>, Value)>,
    /// The instruction with which the backward pass starts, if there is a loss.
    pub backward: Option<usize>,
    /// The fewest values for each channel from which a batch norm takes its statistics.
    pub fewest_norm_values: Option<usize>,
}

impl Plan {
    /// `declarations` say which tensors are trained.
    pub fn new(
        graph: Graph,
        declarations: Arc<Declarations>,
        conditions: Conditions,
        (device, store): (&Device, &Store),
    ) -> Result<Self> {
        let has_loss = conditions.training && elements(&graph.nodes[graph.outputs[0]].shape) == 1;
        let mut planner = Planner::new(&graph, declarations, conditions, device, has_loss);
        let fewest_norm_values = planner.forward(store)?;
        let results = planner.results(&graph.outputs)?;
        let backward = has_loss.then(|| planner.lowering.position());
        if has_loss {
            planner.backward(graph.outputs[0])?;
        }
        planner.lowering.graph.take_error()?;

        let program = planner.lowering.finish();
        let Graph { nodes, outputs, .. } = graph;
        Ok(Self { nodes, outputs, conditions, program, results, backward, fewest_norm_values })
    }

    pub fn is_for(&self, graph: &Graph, conditions: Conditions) -> bool {
        self.conditions == conditions && self.outputs == graph.outputs && self.nodes == graph.nodes
    }

    /// The number of instructions in the forward pass.
    pub fn forward_len(&self) -> usize {
        self.backward.unwrap_or(self.program.len())
    }
}

/// What a step's backward pass reads of its forward pass.
#[derive(Clone, Copy, Default)]
struct Saved {
    /// The norm's input, and its affine.
    norm: Option<[Value; 2]>,
    /// Which tap of each window a max pool chose.
    winners: Option<Value>,
}

/// The lists have one entry for each node of the forward pass.
struct Planner<'a> {
    device: &'a Device,
    conditions: Conditions,
    declarations: Arc<Declarations>,
    lowering: Lowering,
    units: Vec<Unit>,
    /// Whether the loss depends on a trained tensor by way of the node.
    needs_gradient: Vec<bool>,
    saved: Vec<Saved>,
    flows: Vec<Flow>,
}

impl<'a> Planner<'a> {
    fn new(
        graph: &Graph,
        declarations: Arc<Declarations>,
        conditions: Conditions,
        device: &'a Device,
        has_loss: bool,
    ) -> Self {
        let mut recorder = Recorder::closed(Purpose::Training, declarations.clone());
        (recorder.nodes, recorder.scales_loss) = (graph.nodes.clone(), conditions.scales_loss);
        let len = graph.nodes.len();
        let mut planner = Self {
            device,
            conditions,
            declarations,
            lowering: Lowering::new(
                Tensor::resume(recorder),
                conditions.precision,
                conditions.staged_images,
            ),
            units: fusion::fuse(graph),
            needs_gradient: vec![false; len],
            saved: vec![Saved::default(); len],
            flows: vec![Flow::default(); len],
        };
        if has_loss {
            planner.find_gradients(graph);
        }
        planner
    }

    fn find_gradients(&mut self, graph: &Graph) {
        let sources = |index: usize| match self.units[index] {
            Unit::Step(step) => step.sources().collect(),
            Unit::Node if passes_gradients(&graph.nodes[index]) => {
                graph.nodes[index].inputs.clone()
            }
            Unit::Node | Unit::Idle => Vec::new(),
        };
        let mut is_trained = vec![false; graph.nodes.len()];
        for (index, node) in graph.nodes.iter().enumerate() {
            let own: Vec<_> = match (self.units[index], &node.operation) {
                (Unit::Step(step), _) => step.parameters().collect(),
                (_, &Operation::Source(Source::Parameter(tensor))) => vec![tensor],
                _ => Vec::new(),
            };
            is_trained[index] = own.into_iter().any(|tensor| self.trained(tensor).is_some())
                || sources(index).into_iter().any(|source| is_trained[source]);
        }
        self.needs_gradient[graph.outputs[0]] = is_trained[graph.outputs[0]];
        for index in (0..graph.nodes.len()).rev() {
            if self.needs_gradient[index] {
                for source in sources(index) {
                    self.needs_gradient[source] = is_trained[source];
                    self.flows[source].last_contributor = index;
                }
            }
        }
    }

    fn trained(&self, tensor: usize) -> Option<usize> {
        (self.declarations.list[tensor].role == Role::Trained).then_some(tensor)
    }

    fn uses_batch_statistics(&self, step: &Step) -> bool {
        self.conditions.training && step.norm.is_some_and(|norm| !norm.frozen)
    }

    /// Lowers a node that is no step, after those of its inputs that a gradient rule has just added.
    fn lower(&mut self, index: usize) -> Result<()> {
        if self.lowering.is_lowered(index) {
            return Ok(());
        }
        let node = self.lowering.node(index);
        if elements(&node.shape) == 0 {
            self.lowering.set(index, Formula::number(&node.shape, 0.0));
            return Ok(());
        }
        node.inputs.iter().try_for_each(|&input| self.lower(input))?;
        let operation = primitive(&node.operation).ok_or_else(|| self.lowering.misplaced(index))?;
        let lowered = operation.lower(&node, &mut self.lowering)?;
        self.lowering.set(index, lowered);
        Ok(())
    }

    /// Stores the outputs, and keeps their memory until the forward pass has ended.
    fn results(&mut self, outputs: &[usize]) -> Result<Vec<(Arc<[usize]>, Value)>> {
        let stored =
            |&output: &usize| Ok((self.lowering.shape(output), self.lowering.stored(output)?));
        let results = outputs.iter().map(stored).collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = results.iter().map(|result| result.1).collect();
        self.lowering.emit(Label::new("results", ""), move |frame| {
            values.iter().try_for_each(|&value| frame.read(value).map(drop))
        })?;
        Ok(results)
    }
}
