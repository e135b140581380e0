//! One run of a plan, forward and perhaps backward.

use std::sync::Arc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{DType, Span};

use super::Network;
use crate::graph::{Feed, Graph, Input, Mode, PassData, Tensor, Trace};
use crate::plan::{Conditions, Plan};
use crate::program::host;
use crate::{BoxError, Error, Result};

/// Enough for the sizes of multi-scale training, each with several numbers of boxes. A plan holds no tensors.
const MAX_PLANS: usize = 64;

/// One of a pass's results.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Output<'a> {
    /// Its shape.
    pub shape: &'a [usize],
    /// Its values on the device. Indices and truth values are `f32`.
    pub values: Span<'a>,
}

/// A finished forward pass.
pub struct Pass<'a> {
    network: &'a mut Network,
    plan: Arc<Plan>,
    data: PassData<'a>,
}

impl Network {
    /// Computes the definition's outputs for a batch of `dims`. On a GPU this only queues the work.
    pub fn forward<'a>(&'a mut self, dims: Dims, input: Input<'a>, mode: Mode) -> Result<Pass<'a>> {
        let trace = self.trace(Feed::new(dims, input), mode)?;
        let outputs = trace.outputs().to_vec();
        self.run(trace, &outputs)
    }

    /// Computes `results`, which are tensors of `trace`, and only what they depend on. In training
    /// mode, a first result that is one number is the loss, and [`Pass::backward`] may follow.
    pub fn run<'a>(&'a mut self, trace: Trace<'a>, results: &[Tensor]) -> Result<Pass<'a>> {
        let training = trace.images.is_training();
        let (graph, data) = trace.finish(results)?;
        let (feed, images) = (&data.feed, data.feed.images.span());
        let conditions = Conditions {
            training,
            precision: self.precision,
            scales_loss: feed.loss_scale.is_some(),
            synchronises_norms: feed.synchronises_norms && feed.ranks.is_some(),
            staged_images: (images.place() != self.device().place()).then_some(images.dtype()),
        };
        let plan = self.plan(graph, conditions)?;
        if plan.fewest_norm_values == Some(1) && !conditions.synchronises_norms {
            return Err(Error::SingleValue);
        }
        self.reserve(plan.program.bytes())?;
        if training {
            self.machine.store.unfold();
        }
        if let Some(profile) = self.machine.profile.get_mut() {
            profile.passes += 1;
        }
        plan.program.run(0..plan.forward_len(), &mut self.machine, &data, &mut |_, _| Ok(()))?;
        Ok(Pass { network: self, plan, data })
    }

    fn plan(&mut self, graph: Graph, conditions: Conditions) -> Result<Arc<Plan>> {
        let (device, store) = (&self.machine.device, &self.machine.store);
        let [traced, own] =
            [graph.tensors(), self.tensors()].map(|all| all.iter().map(|it| &it.shape));
        if !traced.eq(own) {
            let reason = "it is of another network".into();
            return Err(Error::Definition { layer: "trace".into(), reason });
        }
        let plan = match self.plans.iter().position(|plan| plan.is_for(&graph, conditions)) {
            Some(known) => self.plans.remove(known),
            None => {
                Plan::new(graph, store.declarations.clone(), conditions, (device, store))?.into()
            }
        };
        self.plans.truncate(MAX_PLANS - 1);
        self.plans.insert(0, plan.clone());
        Ok(plan)
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        let machine = &mut self.machine;
        if bytes > machine.arena.len() {
            // The old arena goes first, so that the two never add up.
            machine.arena = machine.device.zeros(DType::U8, 1)?;
            machine.arena = machine.device.zeros(DType::U8, bytes)?;
            self.allocations += 1;
        }
        Ok(())
    }
}

impl Pass<'_> {
    /// The results, in the order in which they were asked for.
    pub fn outputs(&self) -> Result<Vec<Output<'_>>> {
        let results = self.plan.results.iter().map(|(shape, value)| {
            Ok(Output { shape, values: self.plan.program.read(*value, &self.network.machine)? })
        });
        results.collect()
    }

    /// Waits for the results, and copies them to the host in row-major order.
    pub fn read(&self) -> Result<Vec<Vec<f32>>> {
        let device = self.network.device();
        self.outputs()?.into_iter().map(|output| host::download(device, output.values)).collect()
    }

    /// Computes the loss's gradients for the trained tensors, and adds them to the earlier ones if
    /// `accumulate` is set.
    ///
    /// `ready` is told each tensor's index and gradient as soon as that is complete, or on a GPU
    /// queued, so that ranks can exchange it while the pass goes on.
    pub fn backward(
        self,
        accumulate: bool,
        ready: &mut dyn FnMut(usize, Span) -> Result<(), BoxError>,
    ) -> Result<()> {
        let Self { network, plan, data } = self;
        let instructions = plan.backward.ok_or(Error::NoLoss)?..plan.program.len();
        if !accumulate {
            network.machine.store.forget_gradients();
        }
        plan.program.run(instructions, &mut network.machine, &data, ready)
    }
}

impl std::fmt::Debug for Pass<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pass({:?})", self.data.feed)
    }
}
