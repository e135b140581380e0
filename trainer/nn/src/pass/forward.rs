//! The forward pass, step by step.

use railkit_kernels::ops::{
    Activation, AveragePool, Combine, ConvForward, ConvShape, Convert, MaxPool, NormAffine,
    NormSums, NormalisePixels, Upsample,
};
use railkit_kernels::{Buffer, DType};

use super::{Input, Pass};
use crate::graph::{ConvLayer, NormLayer};
use crate::plan::{Kind, Step};
use crate::store::Cursor;
use crate::{Network, Result};

/// The floating-point operations of a direct convolution.
pub(super) fn flops(shape: &ConvShape) -> usize {
    2 * shape.output().pixels() * shape.weights().elements()
}

impl Pass<'_> {
    pub(super) fn forward(&mut self, input: Input) -> Result<()> {
        let plan = self.tape.plan.clone();
        let has_single_value = |step: &Step| step.batch_statistics && step.dims.pixels() == 1;
        if self.reduce.is_none() && plan.steps.iter().any(has_single_value) {
            return Err(crate::Error::SingleValue);
        }
        if plan.training {
            self.network.fresh.clear();
        }
        self.tape.records[0].values = Some(self.upload(input)?);
        let mut readers: Vec<_> = plan.steps.iter().map(|step| step.readers).collect();
        for (index, step) in plan.steps.iter().enumerate() {
            match step.kind {
                Kind::Idle => {}
                Kind::Conv(conv) if step.is_folded() => self.folded(index, step, conv)?,
                Kind::Conv(conv) => self.bare(index, step, conv)?,
                Kind::Identity => self.identity(index, step)?,
                Kind::MaxPool(_) | Kind::AveragePool | Kind::Upsample => {
                    self.resample(index, step)?
                }
            }
            for source in step.sources() {
                readers[source] -= 1;
                if readers[source] == 0 && !plan.steps[source].kept {
                    let record = &mut self.tape.records[source];
                    self.network.maps.give(record.bare.take());
                    self.network.maps.give(record.values.take());
                }
            }
        }
        if plan.training {
            let Network { runner, store, increments, .. } = &mut *self.network;
            let (input, output) = (increments.span(), store.counters.span_mut());
            runner.run("norm statistics", "", Convert { input, output, accumulate: true })?;
        }
        Ok(())
    }

    fn upload(&mut self, input: Input) -> Result<Buffer> {
        let Network { runner, maps, dtype, .. } = &mut *self.network;
        let (dims, Input::Values(source) | Input::Pixels { bytes: source, .. }) =
            (self.tape.plan.steps[0].dims, input);
        let mut values = maps.take(*dtype, dims.elements())?;
        let mut staged = None;
        if source.place() != runner.device().place() {
            runner
                .device()
                .copy(source, staged.insert(maps.take(source.dtype(), source.len())?))?;
        }
        let (source, output) = (staged.as_ref().map_or(source, Buffer::span), values.span_mut());
        match input {
            Input::Values(_) => {
                runner.run("input", dims, Convert { input: source, output, accumulate: false })?
            }
            Input::Pixels { scale, shift, .. } => {
                runner.run(
                    "input",
                    dims,
                    NormalisePixels { pixels: source, scale, shift, output },
                )?;
            }
        }
        maps.give(staged);
        Ok(values)
    }

    fn take_map(&mut self, step: &Step) -> Result<Buffer> {
        self.network.maps.take(self.network.dtype, step.dims.elements())
    }

    /// Room for a norm's sums, if it uses the batch's statistics.
    fn take_sums(&mut self, step: &Step) -> Result<Option<Buffer>> {
        step.batch_statistics
            .then(|| self.network.rows.take(DType::F32, 2 * step.dims.c + 1))
            .transpose()
    }

    /// The whole step as one convolution.
    fn folded(&mut self, index: usize, step: &Step, conv: ConvLayer) -> Result<()> {
        if let Some(norm) = step.norm {
            self.network.refresh_folded(norm, step.dims.c)?;
        }
        let mut values = self.take_map(step)?;
        let Network { runner, store, folded, .. } = &*self.network;
        let (input, weights) = (self.tape.operand(step.input), store.values(conv.weight)?);
        let mut operation = ConvForward::new(conv.shape, input, weights, &mut values);
        operation.bias = conv.bias.map(|bias| store.values(bias)).transpose()?;
        if let Some(norm) = step.norm {
            let (affine, channels) = (folded[&norm.weight].span(), step.dims.c);
            operation.scale = Some(affine.slice(0..channels)?);
            operation.bias = Some(affine.slice(channels..2 * channels)?);
        }
        operation.residual = step.residual.map(|residual| self.tape.values(residual));
        operation.activation = step.activation;
        runner.run_counted("conv", conv.shape, flops(&conv.shape), operation)?;
        self.tape.records[index].values = Some(values);
        Ok(())
    }

    /// A convolution whose norm is applied afterwards, if possible by its readers.
    fn bare(&mut self, index: usize, step: &Step, conv: ConvLayer) -> Result<()> {
        let (mut bare, mut sums) = (self.take_map(step)?, self.take_sums(step)?);
        let (input, weights) =
            (self.tape.operand(step.input), self.network.store.values(conv.weight)?);
        let mut operation = ConvForward::new(conv.shape, input, weights, &mut bare);
        operation.sums = sums.as_mut().map(Buffer::span_mut);
        self.network.runner.run_counted("conv", conv.shape, flops(&conv.shape), operation)?;
        self.tape.records[index].bare = Some(bare);
        self.finish(index, step, sums)
    }

    fn identity(&mut self, index: usize, step: &Step) -> Result<()> {
        let mut sums = self.take_sums(step)?;
        if let Some(sums) = &mut sums {
            let operation = NormSums {
                dims: step.dims,
                input: self.tape.values(step.input),
                sums: sums.into(),
            };
            self.network.runner.run("norm sums", step.dims, operation)?;
        }
        self.finish(index, step, sums)
    }

    /// Works out the norm's affine, and writes the step's result if a reader needs that.
    fn finish(&mut self, index: usize, step: &Step, mut sums: Option<Buffer>) -> Result<()> {
        if let Some(norm) = step.norm {
            if let Some(sums) = &mut sums {
                self.reduce(sums)?;
            }
            let mut affine = self.network.rows.take(DType::F32, 4 * step.dims.c)?;
            self.network.affine(norm, sums.as_ref(), &mut affine)?;
            self.network.rows.give(sums);
            self.tape.records[index].affine = Some(affine);
        }
        if step.written {
            let mut values = self.take_map(step)?;
            let operation = Combine {
                dims: step.dims,
                input: match step.norm {
                    Some(_) => self.tape.normalised(index, Activation::Identity),
                    None => self.tape.operand(step.input),
                },
                residual: step.residual.map(|residual| self.tape.operand(residual)),
                activation: step.activation,
                output: values.span_mut(),
            };
            self.network.runner.run("combine", step.dims, operation)?;
            self.tape.records[index].values = Some(values);
        }
        Ok(())
    }

    fn resample(&mut self, index: usize, step: &Step) -> Result<()> {
        let (mut values, mut winners) = (self.take_map(step)?, None);
        let Network { runner, maps, .. } = &mut *self.network;
        let (dims, input) = (self.tape.plan.steps[step.input].dims, self.tape.operand(step.input));
        let output = values.span_mut();
        match step.kind {
            Kind::MaxPool(window) => {
                winners =
                    step.needs_gradient.then(|| maps.take(DType::U8, output.len())).transpose()?;
                let winners = winners.as_mut().map(Buffer::span_mut);
                runner.run("max pool", dims, MaxPool { dims, window, input, output, winners })?;
            }
            Kind::AveragePool => {
                runner.run("average pool", dims, AveragePool { dims, input, output })?
            }
            _ => {
                let lateral = step.residual.map(|lateral| self.tape.operand(lateral));
                runner.run(
                    "upsample",
                    dims,
                    Upsample { from: dims, to: step.dims, input, lateral, output },
                )?;
            }
        }
        let record = &mut self.tape.records[index];
        (record.values, record.winners) = (Some(values), winners);
        Ok(())
    }
}

impl Network {
    /// A norm's scale and shift: from the batch's `sums`, or else from the running statistics.
    fn affine(
        &mut self,
        norm: NormLayer,
        sums: Option<&Buffer>,
        affine: &mut Buffer,
    ) -> Result<()> {
        let (layout, mut statistics) =
            (&self.store.layout, Cursor::new(&mut self.store.statistics));
        let operation = NormAffine {
            sums: sums.map(Buffer::span),
            gamma: layout.one(&self.store.parameters, norm.weight)?,
            beta: layout.one(&self.store.parameters, norm.bias)?,
            running_mean: statistics.take(layout.range(norm.mean))?,
            running_var: statistics.take(layout.range(norm.variance))?,
            momentum: norm.momentum,
            eps: norm.eps,
            affine: affine.span_mut(),
        };
        self.runner.run("norm statistics", "", operation)
    }

    /// Computes a folded norm's affine, unless no tensor can have changed since the last time.
    fn refresh_folded(&mut self, norm: NormLayer, channels: usize) -> Result<()> {
        if !self.fresh.contains(&norm.weight) {
            let mut affine = match self.folded.remove(&norm.weight) {
                Some(stale) => stale,
                None => self.device().zeros(DType::F32, 4 * channels)?,
            };
            self.affine(norm, None, &mut affine)?;
            self.folded.insert(norm.weight, affine);
            self.fresh.insert(norm.weight);
        }
        Ok(())
    }
}
