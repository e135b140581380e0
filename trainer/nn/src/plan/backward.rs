//! The backward pass: the nodes in reverse. A primitive's rule adds nodes to the graph, which are
//! lowered like any others. A step has fused kernels of its own.

use railkit_kernels::SpanMut;
use railkit_kernels::ops::{
    Activation, AveragePoolBackward, ClampBackward, ConvBackward, Convert, MaxPoolBackward,
    NormGradientSums, NormSlopes, UpsampleBackward,
};

use super::Planner;
use super::forward::conv_label;
use super::fusion::{Kind, Step, Unit};
use crate::Result;
use crate::graph::operation::{ConvLayer, NormLayer, Pool, Source};
use crate::graph::{Element, Operation, dims_of, elements};
use crate::ops::primitive;
use crate::program::{Label, Maps, Value};

/// The part of a gradient that belongs to `conv`, in a tensor that has `each` values for a filter.
fn own_rows(conv: ConvLayer, whole: Option<SpanMut>, each: usize) -> Result<Option<SpanMut>> {
    let Some(whole) = whole else { return Ok(None) };
    let own = conv.own(whole.len(), each);
    Ok(Some(whole.slice(own)?))
}

impl Planner<'_> {
    pub(super) fn backward(&mut self, loss: usize) -> Result<()> {
        let root = self.lowering.graph.at(loss);
        let scale = root.loss_scale().map(|scale| scale.reshape(root.shape()));
        self.share(loss, &scale.unwrap_or_else(|| root.full(root.shape(), 1.0)))?;
        for index in (0..self.units.len()).rev() {
            match self.units[index] {
                Unit::Step(step) if self.needs_gradient[index] => self.step_back(index, &step)?,
                Unit::Node if self.needs_gradient[index] => self.node_back(index)?,
                Unit::Step(_) | Unit::Node | Unit::Idle => {}
            }
        }
        Ok(())
    }

    fn node_back(&mut self, index: usize) -> Result<()> {
        let (Some(grad), node) = (self.gradient_tensor(index)?, self.lowering.node(index)) else {
            return Ok(());
        };
        if let Operation::Source(Source::Parameter(tensor)) = node.operation {
            let input = self.lowering.stored(grad.node)?;
            return self.lowering.emit(
                Label::new("add gradients", elements(&node.shape)),
                move |frame| {
                    let input = frame.read(input)?;
                    let ([output], accumulate) = frame.gradients([Some(tensor)])?;
                    output.map_or(Ok(()), |output| frame.run(Convert { input, output, accumulate }))
                },
            );
        }
        let operation = primitive(&node.operation).ok_or_else(|| self.lowering.misplaced(index))?;
        let inputs: Vec<_> = node.inputs.iter().map(|&input| grad.at(input)).collect();
        let gradients = operation.gradients(&inputs, &grad.at(index), &grad);
        let mut pairs = node.inputs.iter().zip(gradients);
        pairs.try_for_each(|(&input, grad)| grad.map_or(Ok(()), |grad| self.share(input, &grad)))
    }

    fn step_back(&mut self, index: usize, step: &Step) -> Result<()> {
        let activation = step.activation;
        let is_changed = step.norm.is_some() || activation != Activation::Identity;
        let Some(gradient) = self.gradient_values(index, is_changed)? else { return Ok(()) };
        let (grad, shape) = (gradient.values, self.lowering.shape(index));
        let mut before_norm = Maps::Plain(grad);
        if let (Some(norm), Some([input, _])) = (step.norm, self.saved[index].norm) {
            before_norm = Maps::NormGradient {
                grad,
                input,
                slopes: self.norm_back(index, step, norm, grad)?,
            };
        } else if activation != Activation::Identity {
            let output = self.lowering.stored(index)?;
            self.lowering.emit(
                Label::new("activation backward", dims_of(&shape)),
                move |frame| {
                    frame.run(ClampBackward {
                        activation,
                        output: frame.read(output)?,
                        grad: frame.write(grad)?,
                    })
                },
            )?;
        }
        match step.kind {
            Kind::Conv(conv) => self.conv_back(index, step, conv, before_norm)?,
            Kind::Pool(pool) => self.pool_back(index, step, pool, grad)?,
            Kind::Identity if self.needs_gradient[step.input] => {
                let values = self.lowering.allocate_as(grad.dtype, grad.len);
                self.lowering.combine(&shape, before_norm, None, Activation::Identity, values)?;
                self.hand_over(step.input, values.into())?;
            }
            Kind::Identity => {}
        }
        step.residual.map_or(Ok(()), |residual| self.hand_over(residual, gradient))
    }

    /// Undoes the activation if no reader has, writes the norm's own gradients, and returns its slopes.
    fn norm_back(
        &mut self,
        index: usize,
        step: &Step,
        norm: NormLayer,
        grad: Value,
    ) -> Result<Value> {
        let dims = dims_of(&self.lowering.shape(index));
        let [_, affine] = self.saved[index].norm.ok_or_else(|| self.lowering.misplaced(index))?;
        let sums = match self.flows[index].norm_sums {
            Some(sums) => sums,
            None => {
                let activation = self.norm_activation(index)?;
                let activation = activation.ok_or_else(|| self.lowering.misplaced(index))?;
                self.lowering.emit(Label::new("norm gradient sums", dims), move |frame| {
                    let grad = frame.write(grad)?;
                    let activation_backward = activation.borrow(frame)?;
                    frame.run(NormGradientSums { dims, grad, activation_backward })
                })?;
                activation.sums
            }
        };
        let mut batch_sums = self.uses_batch_statistics(step).then_some(sums);
        if let Some(totals) = batch_sums.as_mut().filter(|_| self.conditions.synchronises_norms) {
            *totals = self.lowering.allocate_as(sums.dtype, sums.len);
            self.lowering.convert("convert", sums, *totals, false)?;
            self.lowering.all_reduce(*totals)?;
        }
        let trained = [norm.weight, norm.bias].map(|tensor| self.trained(tensor));
        let slopes = self.lowering.allocate(Element::Float, 3 * dims.c);
        self.lowering.emit(Label::new("norm slopes", ""), move |frame| {
            let ([grad_gamma, grad_beta], accumulate) = frame.gradients(trained)?;
            frame.run(NormSlopes {
                sums: frame.read(sums)?,
                batch_sums: frame.read_optional(batch_sums)?,
                affine: frame.read(affine)?,
                grad_gamma,
                grad_beta,
                accumulate,
                slopes: frame.write(slopes)?,
            })
        })?;
        Ok(slopes)
    }

    fn conv_back(&mut self, index: usize, step: &Step, conv: ConvLayer, grad: Maps) -> Result<()> {
        let contribution =
            self.contribution(index, step.input, step.residual == Some(step.input))?;
        let trained = [Some(conv.weight), conv.bias].map(|tensor| self.trained(tensor?));
        let products = usize::from(trained[0].is_some()) + usize::from(contribution.is_some());
        if products == 0 && trained[1].is_none() {
            return Ok(());
        }
        let (shape, input) = self.conv_input(step, conv)?;
        let weights = self.weights(conv, shape);
        self.lowering.emit(conv_label("conv backward", shape, products), move |frame| {
            let (input, weights) = (input.read(frame)?, frame.read(weights)?);
            let mut backward = ConvBackward::new(shape, input, weights, grad.read(frame)?);
            backward.grad_input = contribution.map(|it| it.borrow(frame)).transpose()?;
            let ([of_weights, of_bias], accumulate) =
                frame.gradients_to_add_to(trained, conv.first_filter.is_some())?;
            [backward.grad_weights, backward.grad_bias] =
                [own_rows(conv, of_weights, shape.input.c)?, own_rows(conv, of_bias, 1)?];
            backward.accumulate = accumulate;
            frame.run(backward)
        })
    }

    fn pool_back(&mut self, index: usize, step: &Step, pool: Pool, grad: Value) -> Result<()> {
        let contribution =
            self.contribution(index, step.input, step.residual == Some(step.input))?;
        let (Some(contribution), to) = (contribution, &mut self.lowering) else { return Ok(()) };
        let [dims, size] = [step.input, index].map(|node| dims_of(&to.shape(node)));
        match pool {
            Pool::Max(window) => {
                let winners = self.saved[index].winners.ok_or_else(|| to.misplaced(index))?;
                to.emit(Label::new("max pool backward", dims), move |frame| {
                    let grad_output = frame.read(grad)?;
                    let grad_input = contribution.borrow(frame)?;
                    frame.run(MaxPoolBackward {
                        dims,
                        window,
                        winners: frame.read(winners)?,
                        grad_output,
                        grad_input,
                    })
                })
            }
            Pool::Average => to.emit(Label::new("average pool backward", dims), move |frame| {
                let (grad_output, grad_input) = (frame.read(grad)?, contribution.borrow(frame)?);
                frame.run(AveragePoolBackward { dims, grad_output, grad_input })
            }),
            Pool::Upsample => to.emit(Label::new("upsample backward", dims), move |frame| {
                let (grad_output, grad_input) = (frame.read(grad)?, contribution.borrow(frame)?);
                frame.run(UpsampleBackward { from: dims, to: size, grad_output, grad_input })
            }),
        }
    }
}
