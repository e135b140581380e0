//! One run of a plan, forward and perhaps backward.

mod backward;
mod forward;
mod tape;

use std::sync::Arc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{Buffer, Span, SpanMut};
use tape::Tape;

use crate::plan::Plan;
use crate::{BoxError, Error, Network, Result, Runner};

/// A batch of images, laid out as image, row, column, channel, on the host or the device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Finished `f32` or `bf16` values.
    Values(Span<'a>),
    /// RGB bytes, which the device turns into `scale * byte + shift`.
    Pixels {
        /// Three per pixel.
        bytes: Span<'a>,
        /// A factor per colour.
        scale: [f32; 3],
        /// A term per colour.
        shift: [f32; 3],
    },
}

type Reduce<'a> = &'a dyn Fn(SpanMut) -> Result<(), BoxError>;

/// What a forward pass is for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Mode<'a> {
    /// Norms use their running statistics, and nothing is kept for a backward pass.
    Evaluation,
    /// Norms use and track the batch's statistics.
    Training,
    /// Training with statistics over all ranks. The callback replaces `f32` values on the device by
    /// their sums over the ranks.
    Synchronised(Reduce<'a>),
}

/// One of a network's outputs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Output<'a> {
    /// Its size.
    pub dims: Dims,
    /// Its values, in the network's precision.
    pub values: Span<'a>,
}

/// An output, with room for the loss's gradient.
#[derive(Debug)]
#[non_exhaustive]
pub struct OutputGradient<'a> {
    /// Its size.
    pub dims: Dims,
    /// Its values, in the network's precision.
    pub values: Span<'a>,
    /// Stale memory of the same type, all of which the loss must overwrite.
    pub gradient: SpanMut<'a>,
}

/// A finished forward pass. Dropping it hands its memory back to the network.
pub struct Pass<'a> {
    network: &'a mut Network,
    reduce: Option<Reduce<'a>>,
    tape: Tape,
    /// The outputs' gradients.
    seeds: Vec<Buffer>,
    /// Each step's gradient so far.
    flows: Vec<backward::Flow>,
}

impl Network {
    /// Runs the network on a batch of `dims`. On a GPU this only queues the work.
    pub fn forward<'a>(&'a mut self, dims: Dims, input: Input, mode: Mode<'a>) -> Result<Pass<'a>> {
        let training = !matches!(mode, Mode::Evaluation);
        let plan = match &self.plans[usize::from(training)] {
            Some(plan) if plan.steps[0].dims == dims => plan.clone(),
            _ => Arc::new(Plan::new(&self.graph(dims)?, self.tensors(), training, self.device())),
        };
        self.plans[usize::from(training)] = Some(plan.clone());
        if dims.elements() > self.largest[usize::from(training)] {
            // Outgrown buffers would go to the later, smaller layers, and be mostly empty.
            self.largest[usize::from(training)] = dims.elements();
            self.maps.clear();
        }
        if let Some(profile) = self.runner.profile.get_mut() {
            profile.passes += 1;
        }
        Pass::run(self, plan, input, mode)
    }
}

impl<'a> Pass<'a> {
    fn run(
        network: &'a mut Network,
        plan: Arc<Plan>,
        input: Input,
        mode: Mode<'a>,
    ) -> Result<Self> {
        let reduce = if let Mode::Synchronised(reduce) = mode { Some(reduce) } else { None };
        let mut pass =
            Self { network, reduce, tape: Tape::new(plan), seeds: Vec::new(), flows: Vec::new() };
        pass.forward(input)?;
        Ok(pass)
    }

    /// The outputs in the definition's order, and the runner for operations on them.
    pub fn outputs(&self) -> (&Runner, Vec<Output<'_>>) {
        (&self.network.runner, self.tape.outputs().collect())
    }

    /// The outputs with room for their gradients, and the runner for the loss that fills it.
    pub fn seed(&mut self) -> Result<(&Runner, Vec<OutputGradient<'_>>)> {
        if !self.tape.plan.training || !self.seeds.is_empty() {
            return Err(Error::Order);
        }
        for output in self.tape.outputs() {
            self.seeds.push(self.network.maps.take(self.network.dtype, output.values.len())?);
        }
        let seeds = self.tape.outputs().zip(&mut self.seeds);
        let seeds = seeds.map(|(Output { dims, values }, gradient)| OutputGradient {
            dims,
            values,
            gradient: gradient.into(),
        });
        Ok((&self.network.runner, seeds.collect()))
    }

    /// Replaces `sums` by their total over all ranks.
    fn reduce(&self, sums: &mut Buffer) -> Result<()> {
        self.reduce.map_or(Ok(()), |reduce| reduce(sums.span_mut()).map_err(Error::Callback))
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        (0..self.tape.plan.steps.len()).for_each(|index| self.tape.release(index, self.network));
        self.seeds.drain(..).for_each(|seed| self.network.maps.give(seed));
        self.network.maps.end_pass();
        self.network.rows.end_pass();
    }
}
