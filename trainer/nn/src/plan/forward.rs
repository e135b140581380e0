//! The forward pass. A norm after a convolution stays pending, and its readers apply it as they read.

use railkit_kernels::DType;
use railkit_kernels::ops::{
    Activation, AveragePool, ConvForward, ConvShape, Convert, MaxPool, NormAffine, NormSums,
    Upsample,
};

use super::Planner;
use super::fusion::{Kind, Step, Unit};
use crate::Result;
use crate::graph::operation::{ConvLayer, NormLayer, Pool};
use crate::graph::{Element, Node, dims_of};
use crate::program::{Frame, Home, Label, Lowered, Maps, Store, Value};

/// `products` counts the passes over the weights.
pub(super) fn conv_label(name: &'static str, shape: ConvShape, products: usize) -> Label {
    let each = shape.output().pixels().saturating_mul(shape.weights().elements());
    Label::new(name, shape).counting(each.saturating_mul(products))
}

/// A norm's scale, shift, running mean and running variance.
#[derive(Clone, Copy)]
struct NormTensors(NormLayer, [Value; 4]);

impl NormTensors {
    /// Works the affine out: from the batch's `sums`, or else from the running statistics.
    fn affine(self, frame: &Frame, sums: Option<Value>, affine: Value) -> Result<()> {
        let Self(NormLayer { momentum, eps, .. }, [gamma, beta, mean, variance]) = self;
        frame.run(NormAffine {
            sums: frame.read_optional(sums)?,
            gamma: frame.read(gamma)?,
            beta: frame.read(beta)?,
            running_mean: frame.write(mean)?,
            running_var: frame.write(variance)?,
            momentum,
            eps,
            affine: frame.write(affine)?,
        })
    }
}

/// What a convolution's kernel does to its result before it writes it.
#[derive(Clone, Copy, Default)]
struct Epilogue {
    scale: Option<Value>,
    bias: Option<Value>,
    residual: Option<Value>,
    activation: Activation,
    /// Where it sums the statistics for a norm.
    sums: Option<Value>,
}

impl Planner<'_> {
    /// Returns the fewest values for each channel from which a norm takes its statistics.
    pub(super) fn forward(&mut self, store: &Store) -> Result<Option<usize>> {
        let (mut counters, mut pixels) = (Vec::new(), Vec::new());
        for index in 0..self.units.len() {
            match self.units[index] {
                Unit::Idle => {}
                Unit::Node => self.lower(index)?,
                Unit::Step(step) => {
                    let node = self.lowering.node(index);
                    let lowered = self.step(index, &step, &node)?;
                    self.lowering.set(index, lowered);
                    if let Some(norm) = step.norm.filter(|_| self.uses_batch_statistics(&step)) {
                        counters.extend(norm.batches);
                        pixels.push(dims_of(&node.shape).pixels());
                    }
                }
            }
        }
        if !counters.is_empty() {
            self.count_batches(store.increments(&counters))?;
        }
        Ok(pixels.into_iter().min())
    }

    fn count_batches(&mut self, increments: Vec<f32>) -> Result<()> {
        let staged = self.lowering.allocate_as(DType::F32, increments.len());
        self.lowering.emit(Label::new("norm statistics", ""), move |frame| {
            let mut input = frame.write(staged)?;
            let output = frame.write(Value::floats(Home::Counters, staged.len))?;
            frame.call(|device, _| {
                device.copy(&increments[..], input.reborrow())?;
                Ok(device.run(Convert { input: input.into_span(), output, accumulate: true })?)
            })
        })
    }

    fn step(&mut self, index: usize, step: &Step, node: &Node) -> Result<Lowered> {
        let uses_batch = self.uses_batch_statistics(step);
        let needs_bare = step.norm.is_some() && (uses_batch || self.needs_gradient[index]);
        let dims = dims_of(&node.shape);
        let sums = uses_batch.then(|| self.lowering.allocate(Element::Float, 2 * dims.c + 1));
        let input = match step.kind {
            Kind::Pool(pool) => return self.pool(index, step, pool, node),
            Kind::Conv(conv) if !needs_bare => return self.folded(step, conv, node),
            Kind::Conv(conv) => {
                let input = self.conv_input(step, conv)?;
                Maps::Plain(self.conv(
                    conv,
                    input,
                    node,
                    Epilogue { sums, ..Epilogue::default() },
                )?)
            }
            Kind::Identity if step.norm.is_none() => self.lowering.maps(step.input)?,
            Kind::Identity => {
                let input = self.lowering.stored(step.input)?;
                if let Some(sums) = sums {
                    self.lowering.emit(Label::new("norm sums", dims), move |frame| {
                        frame.run(NormSums {
                            dims,
                            input: frame.read(input)?,
                            sums: frame.write(sums)?,
                        })
                    })?;
                }
                Maps::Plain(input)
            }
        };
        let input = match (step.norm, input) {
            (Some(norm), Maps::Plain(input)) => {
                let affine = self.affine(norm, sums)?;
                self.saved[index].norm = Some([input, affine]);
                if step.residual.is_none() && matches!(step.kind, Kind::Conv(_)) {
                    return Ok(Lowered::Maps(Maps::Normalised {
                        input,
                        affine,
                        activation: step.activation,
                    }));
                }
                Maps::Normalised { input, affine, activation: Activation::Identity }
            }
            _ => input,
        };
        let residual = step.residual.map(|residual| self.lowering.maps(residual)).transpose()?;
        let output = self.lowering.allocate_like(node);
        self.lowering.combine(&node.shape, input, residual, step.activation, output)?;
        Ok(output.into())
    }

    /// A convolution's geometry, and its input as the device likes it.
    pub(super) fn conv_input(&mut self, step: &Step, conv: ConvLayer) -> Result<(ConvShape, Maps)> {
        let shape = conv.shape(dims_of(&self.lowering.shape(step.input)));
        if !self.device.fuses_input(&shape) {
            self.lowering.stored(step.input)?;
        }
        Ok((shape, self.lowering.maps(step.input)?))
    }

    pub(super) fn weights(&self, conv: ConvLayer, shape: ConvShape) -> Value {
        self.filters(conv, conv.weight, shape.input.c)
    }

    fn filters(&self, conv: ConvLayer, tensor: usize, each: usize) -> Value {
        let whole = self.lowering.tensor(tensor);
        let own = conv.own(whole.len, each);
        whole.part(own.start, own.len())
    }

    /// The whole step as one convolution, because nothing needs its bare result.
    fn folded(&mut self, step: &Step, conv: ConvLayer, node: &Node) -> Result<Lowered> {
        let (shape, input) = self.conv_input(step, conv)?;
        let (mut scale, mut bias) = (None, conv.bias.map(|bias| self.filters(conv, bias, 1)));
        if let Some(norm) = step.norm {
            let (tensors, channels) = (self.norm_tensors(norm), shape.filters);
            let affine = Value::floats(Home::Folded(norm.mean), 4 * channels);
            self.lowering.emit(Label::new("norm statistics", ""), move |frame| {
                if frame.must_fold(norm.mean) {
                    tensors.affine(frame, None, affine)
                } else {
                    Ok(())
                }
            })?;
            (scale, bias) = (Some(affine.part(0, channels)), Some(affine.part(channels, channels)));
        }
        let residual = step.residual.map(|residual| self.lowering.stored(residual)).transpose()?;
        let epilogue = Epilogue { scale, bias, residual, activation: step.activation, sums: None };
        Ok(self.conv(conv, (shape, input), node, epilogue)?.into())
    }

    fn conv(
        &mut self,
        conv: ConvLayer,
        (shape, input): (ConvShape, Maps),
        node: &Node,
        epilogue: Epilogue,
    ) -> Result<Value> {
        let weights = self.weights(conv, shape);
        let output = self.lowering.allocate_like(node);
        self.lowering.emit(conv_label("conv", shape, 1), move |frame| {
            let (input, weights) = (input.read(frame)?, frame.read(weights)?);
            let mut conv = ConvForward::new(shape, input, weights, frame.write(output)?);
            conv.scale = frame.read_optional(epilogue.scale)?;
            conv.bias = frame.read_optional(epilogue.bias)?;
            conv.residual = frame.read_optional(epilogue.residual)?;
            conv.activation = epilogue.activation;
            conv.sums = frame.write_optional(epilogue.sums)?;
            frame.run(conv)
        })?;
        Ok(output)
    }

    fn norm_tensors(&self, norm: NormLayer) -> NormTensors {
        let tensors = [norm.weight, norm.bias, norm.mean, norm.variance];
        NormTensors(norm, tensors.map(|tensor| self.lowering.tensor(tensor)))
    }

    fn affine(&mut self, norm: NormLayer, sums: Option<Value>) -> Result<Value> {
        if let Some(sums) = sums.filter(|_| self.conditions.synchronises_norms) {
            self.lowering.all_reduce(sums)?;
        }
        let tensors = self.norm_tensors(norm);
        let affine = self.lowering.allocate(Element::Float, 4 * tensors.1[0].len);
        self.lowering.emit(Label::new("norm statistics", ""), move |frame| {
            tensors.affine(frame, sums, affine)
        })?;
        Ok(affine)
    }

    fn pool(&mut self, index: usize, step: &Step, pool: Pool, node: &Node) -> Result<Lowered> {
        let to = &mut self.lowering;
        let dims = dims_of(&to.shape(step.input));
        let input = to.maps(step.input)?;
        let output = to.allocate_like(node);
        match pool {
            Pool::Max(window) => {
                let winners =
                    self.needs_gradient[index].then(|| to.allocate_as(DType::U8, output.len));
                self.saved[index].winners = winners;
                to.emit(Label::new("max pool", dims), move |frame| {
                    let (input, output) = (input.read(frame)?, frame.write(output)?);
                    frame.run(MaxPool {
                        dims,
                        window,
                        input,
                        output,
                        winners: frame.write_optional(winners)?,
                    })
                })
            }
            Pool::Average => to.emit(Label::new("average pool", dims), move |frame| {
                frame.run(AveragePool {
                    dims,
                    input: input.read(frame)?,
                    output: frame.write(output)?,
                })
            }),
            Pool::Upsample => {
                let lateral = step.residual.map(|lateral| to.maps(lateral)).transpose()?;
                let size = dims_of(&node.shape);
                to.emit(Label::new("upsample", dims), move |frame| {
                    let lateral = lateral.map(|lateral| lateral.read(frame)).transpose()?;
                    let (input, output) = (input.read(frame)?, frame.write(output)?);
                    frame.run(Upsample { from: dims, to: size, input, lateral, output })
                })
            }
        }?;
        Ok(output.into())
    }
}
