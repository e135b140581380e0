//! The backward pass: the steps in reverse, each of which frees its memory when it is done.
//!
//! A step's gradient is the sum of one contribution per reader. The last one also applies the gate
//! of the step's norm, and a residual's contribution is the reader's own buffer, handed on.

use railkit_kernels::ops::{
    Activation, AveragePoolBackward, ClampBackward, Combine, ConvBackward, Convert, InputGradient,
    MaxPoolBackward, NormGradientSums, NormSlopes, Operand, UpsampleBackward, Zero,
};
use railkit_kernels::{Buffer, DType, Span};

use super::Pass;
use super::forward::flops;
use super::tape::{Tape, held};
use crate::graph::{ConvLayer, NormLayer};
use crate::plan::{Kind, Step};
use crate::{BoxError, Error, Network, Result};

/// The gradient of a step's result, while its readers add to it.
pub(super) struct Flow {
    values: Option<Buffer>,
    /// The gate's sums, once it has been applied.
    sums: Option<Buffer>,
    /// The contributions still to come.
    waiting: usize,
}

/// A [`Flow`] that an operation is about to write.
struct Contribution {
    step: usize,
    values: Buffer,
    sums: Option<Buffer>,
    accumulate: bool,
}

impl Contribution {
    fn target<'a>(&'a mut self, tape: &'a Tape) -> InputGradient<'a> {
        let gate = self.sums.as_mut().map(|sums| tape.gate(self.step, sums));
        InputGradient {
            values: self.values.span_mut(),
            accumulate: self.accumulate,
            activation_backward: gate,
        }
    }
}

impl Pass<'_> {
    /// Computes the gradients of the trained tensors from those of the outputs, and adds them to
    /// the earlier ones if `accumulate` is set.
    ///
    /// `ready` is told each trained tensor's index and gradient as soon as that is complete, or on
    /// a GPU queued, so that ranks can exchange it while the pass goes on.
    pub fn backward(
        mut self,
        accumulate: bool,
        ready: &mut dyn FnMut(usize, Span) -> Result<(), BoxError>,
    ) -> Result<()> {
        let plan = self.tape.plan.clone();
        if self.seeds.len() != plan.outputs.len() {
            return Err(Error::Order);
        }
        let flows =
            plan.steps.iter().map(|step| Flow { values: None, sums: None, waiting: step.readers });
        self.flows = flows.collect();
        for (&output, seed) in plan.outputs.iter().zip(std::mem::take(&mut self.seeds)) {
            self.hand_over(output, seed)?;
        }

        // Layers may share tensors, or lead to no output.
        let mut uses = vec![0; self.network.tensors().len()];
        plan.steps.iter().flat_map(Step::parameters).for_each(|tensor| uses[tensor] += 1);
        let mut started = vec![accumulate; uses.len()];
        let mut announce = |network: &Network, tensor: usize| {
            let gradient = network.store.layout.one(&network.store.gradients, tensor)?;
            ready(tensor, gradient).map_err(Error::Callback)
        };
        for tensor in (0..uses.len()).filter(|&tensor| uses[tensor] == 0) {
            if self.network.store.is_trained(tensor) {
                let Network { runner, store, .. } = &mut *self.network;
                runner
                    .device()
                    .run(Zero(store.gradients.span_mut().slice(store.layout.range(tensor))?))?;
                announce(self.network, tensor)?;
            }
        }

        for (index, step) in plan.steps.iter().enumerate().rev() {
            if let Some(gradient) = self.flows[index].values.take() {
                self.step_back(index, step, gradient, &started)?;
            }
            self.tape.release(index, self.network);
            for tensor in step.parameters().filter(|&tensor| self.network.store.is_trained(tensor))
            {
                (started[tensor], uses[tensor]) = (true, uses[tensor] - 1);
                if uses[tensor] == 0 {
                    announce(self.network, tensor)?;
                }
            }
        }
        Ok(())
    }

    /// `started` tells for each tensor whether its gradient is to be added to.
    fn step_back(
        &mut self,
        index: usize,
        step: &Step,
        mut gradient: Buffer,
        started: &[bool],
    ) -> Result<()> {
        let mut slopes = None;
        if let Some(norm) = step.norm {
            slopes =
                Some(self.norm_back(index, step, norm, &mut gradient, started[norm.weight])?);
        } else if step.activation != Activation::Identity {
            let (activation, output) = (step.activation, self.tape.values(index));
            let operation = ClampBackward { activation, output, grad: gradient.span_mut() };
            self.network.runner.run("activation backward", step.dims, operation)?;
        }
        match step.kind {
            Kind::Conv(conv) => {
                self.conv_back(index, conv, &gradient, &slopes, started[conv.weight])?
            }
            Kind::Identity => self.identity_back(index, step, &gradient, &slopes)?,
            _ => self.resample_back(index, step, &gradient)?,
        }
        self.network.rows.give(slopes);
        match step.residual {
            Some(residual) => self.hand_over(residual, gradient)?,
            None => self.network.maps.give(gradient),
        }
        Ok(())
    }

    /// Gates `gradient` if no reader has, writes the norm's own gradients, and returns its slopes.
    fn norm_back(
        &mut self,
        index: usize,
        step: &Step,
        norm: NormLayer,
        gradient: &mut Buffer,
        accumulate: bool,
    ) -> Result<Buffer> {
        let (dims, len) = (step.dims, 2 * step.dims.c + 1);
        let sums = match self.flows[index].sums.take() {
            Some(sums) => sums,
            None => {
                let mut sums = self.network.rows.take(DType::F32, len)?;
                let operation = NormGradientSums {
                    dims,
                    grad: gradient.into(),
                    activation_backward: self.tape.gate(index, &mut sums),
                };
                self.network.runner.run("norm gate", dims, operation)?;
                sums
            }
        };
        let mut totals = None;
        if step.batch_statistics && self.reduce.is_some() {
            let totals = totals.insert(self.network.rows.take(DType::F32, len)?);
            self.network.device().copy(&sums, &mut *totals)?;
            self.reduce(totals)?;
        }
        let Network { runner, store, rows, .. } = &mut *self.network;
        let mut slopes = rows.take(DType::F32, 3 * dims.c)?;
        let trained =
            [norm.weight, norm.bias].map(|tensor| store.is_trained(tensor).then_some(tensor));
        let [grad_gamma, grad_beta] = store.layout.two(&mut store.gradients, trained)?;
        let operation = NormSlopes {
            sums: sums.span(),
            batch_sums: step.batch_statistics.then(|| totals.as_ref().unwrap_or(&sums).span()),
            affine: held(&self.tape.records[index].affine),
            grad_gamma,
            grad_beta,
            accumulate,
            slopes: slopes.span_mut(),
        };
        runner.run("norm slopes", "", operation)?;
        rows.give(sums);
        rows.give(totals);
        Ok(slopes)
    }

    fn conv_back(
        &mut self,
        index: usize,
        conv: ConvLayer,
        gradient: &Buffer,
        slopes: &Option<Buffer>,
        accumulate: bool,
    ) -> Result<()> {
        let source = self.tape.plan.steps[index].input;
        let mut contribution = self.open(source)?;
        let Network { runner, store, .. } = &mut *self.network;
        let trained = [Some(conv.weight), conv.bias]
            .map(|tensor| tensor.filter(|&tensor| store.is_trained(tensor)));
        let [grad_weights, grad_bias] = store.layout.two(&mut store.gradients, trained)?;
        let products = usize::from(grad_weights.is_some()) + usize::from(contribution.is_some());
        if products > 0 || grad_bias.is_some() {
            let mut operation = ConvBackward::new(
                conv.shape,
                self.tape.operand(source),
                store.layout.one(&store.parameters, conv.weight)?,
                before_norm(&self.tape, index, gradient, slopes),
            );
            operation.grad_input =
                contribution.as_mut().map(|contribution| contribution.target(&self.tape));
            (operation.grad_weights, operation.grad_bias) = (grad_weights, grad_bias);
            operation.accumulate = accumulate;
            runner.run_counted(
                "conv backward",
                conv.shape,
                products * flops(&conv.shape),
                operation,
            )?;
        }
        contribution.into_iter().for_each(|contribution| self.close(contribution));
        Ok(())
    }

    fn identity_back(
        &mut self,
        index: usize,
        step: &Step,
        gradient: &Buffer,
        slopes: &Option<Buffer>,
    ) -> Result<()> {
        if !self.tape.plan.steps[step.input].needs_gradient {
            return Ok(());
        }
        let mut values = self.network.maps.take(self.network.dtype, gradient.len())?;
        let operation = Combine {
            dims: step.dims,
            input: before_norm(&self.tape, index, gradient, slopes),
            residual: None,
            activation: Activation::Identity,
            output: values.span_mut(),
        };
        self.network.runner.run("combine", step.dims, operation)?;
        self.hand_over(step.input, values)
    }

    fn resample_back(&mut self, index: usize, step: &Step, gradient: &Buffer) -> Result<()> {
        let Some(mut contribution) = self.open(step.input)? else { return Ok(()) };
        let (runner, dims) = (&self.network.runner, self.tape.plan.steps[step.input].dims);
        let (grad_output, grad_input) = (gradient.span(), contribution.target(&self.tape));
        match step.kind {
            Kind::MaxPool(window) => {
                let winners = held(&self.tape.records[index].winners);
                let operation = MaxPoolBackward { dims, window, winners, grad_output, grad_input };
                runner.run("max pool backward", dims, operation)?;
            }
            Kind::AveragePool => {
                runner.run(
                    "average pool backward",
                    dims,
                    AveragePoolBackward { dims, grad_output, grad_input },
                )?;
            }
            _ => {
                let operation =
                    UpsampleBackward { from: dims, to: step.dims, grad_output, grad_input };
                runner.run("upsample backward", dims, operation)?;
            }
        }
        self.close(contribution);
        Ok(())
    }

    /// Prepares the next contribution to a step's gradient, if it needs one.
    fn open(&mut self, index: usize) -> Result<Option<Contribution>> {
        let (step, flow) = (&self.tape.plan.steps[index], &mut self.flows[index]);
        if !step.needs_gradient {
            return Ok(None);
        }
        let Network { maps, rows, dtype, .. } = &mut *self.network;
        flow.waiting -= 1;
        let (accumulate, gates) = (flow.values.is_some(), flow.waiting == 0 && step.norm.is_some());
        let values =
            flow.values.take().map_or_else(|| maps.take(*dtype, step.dims.elements()), Ok)?;
        let sums = gates.then(|| rows.take(DType::F32, 2 * step.dims.c + 1)).transpose()?;
        Ok(Some(Contribution { step: index, values, sums, accumulate }))
    }

    fn close(&mut self, Contribution { step, values, sums, .. }: Contribution) {
        (self.flows[step].values, self.flows[step].sums) = (Some(values), sums);
    }

    /// Contributes a finished buffer to a step's gradient.
    fn hand_over(&mut self, index: usize, gradient: Buffer) -> Result<()> {
        let (step, flow) = (&self.tape.plan.steps[index], &mut self.flows[index]);
        flow.waiting -= 1;
        match &mut flow.values {
            None if step.needs_gradient => flow.values = Some(gradient),
            None => self.network.maps.give(gradient),
            Some(values) => {
                let operation =
                    Convert { input: gradient.span(), output: values.into(), accumulate: true };
                self.network.runner.run("add gradients", step.dims, operation)?;
                self.network.maps.give(gradient);
            }
        }
        Ok(())
    }
}

/// The gradient of a step's first part, given the gated gradient of its result.
fn before_norm<'a>(
    tape: &'a Tape,
    index: usize,
    gradient: &'a Buffer,
    slopes: &'a Option<Buffer>,
) -> Operand<'a> {
    match slopes {
        Some(slopes) => Operand::NormGradient {
            grad: gradient.span(),
            input: tape.norm_input(index),
            slopes: slopes.span(),
        },
        None => gradient.into(),
    }
}
