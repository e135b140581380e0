//! A node's gradient, while its readers add to it.
//!
//! A step adds its part in place, into memory that the flow owns. A primitive's part is a tensor,
//! often only a formula, which other flows may share.

use railkit_kernels::ops::{Activation, ActivationBackward, InputGradient};

use super::Planner;
use super::fusion::Unit;
use crate::Result;
use crate::graph::operation::Source;
use crate::graph::{Element, Operation, Tensor, dims_of};
use crate::program::{Frame, Value};

#[derive(Clone, Default)]
pub(super) struct Flow {
    owned: Option<Value>,
    shared: Vec<Tensor>,
    /// Once the step's activation has been undone, the sums that its norm needs.
    pub norm_sums: Option<Value>,
    /// The reader that comes first, and so adds its part last.
    pub last_contributor: usize,
}

/// The backward pass of the activation after a norm, which also sums what the norm needs.
#[derive(Clone, Copy)]
pub(super) struct NormActivation {
    norm: [Value; 2],
    activation: Activation,
    output: Option<Value>,
    pub sums: Value,
}

impl NormActivation {
    pub fn borrow<'a>(self, frame: &Frame<'a>) -> Result<ActivationBackward<'a>> {
        Ok(ActivationBackward {
            input: frame.read(self.norm[0])?,
            affine: frame.read(self.norm[1])?,
            activation: self.activation,
            output: frame.read_optional(self.output)?,
            sums: frame.write(self.sums)?,
        })
    }
}

/// Where a step's kernel is to put its part of its input's gradient.
#[derive(Clone, Copy)]
pub(super) struct Contribution {
    values: Value,
    accumulate: bool,
    activation: Option<NormActivation>,
}

impl Contribution {
    pub fn borrow<'a>(self, frame: &Frame<'a>) -> Result<InputGradient<'a>> {
        let activation_backward = self.activation.map(|it| it.borrow(frame)).transpose()?;
        Ok(InputGradient {
            values: frame.write(self.values)?,
            accumulate: self.accumulate,
            activation_backward,
        })
    }
}

/// A finished gradient in memory.
pub(super) struct Gradient {
    pub values: Value,
    /// The tensor that it is the value of, if others may read that too.
    shared: Option<Tensor>,
}

impl From<Value> for Gradient {
    fn from(values: Value) -> Self {
        Self { values, shared: None }
    }
}

impl Planner<'_> {
    /// For the norm of the step at `index`, if it has one.
    pub(super) fn norm_activation(&mut self, index: usize) -> Result<Option<NormActivation>> {
        let (Unit::Step(step), Some(norm)) = (self.units[index], self.saved[index].norm) else {
            return Ok(None);
        };
        let needs_output = step.residual.is_some() && step.activation != Activation::Identity;
        let output = needs_output.then(|| self.lowering.stored(index)).transpose()?;
        let sums =
            self.lowering.allocate(Element::Float, 2 * dims_of(&self.lowering.shape(index)).c + 1);
        Ok(Some(NormActivation { norm, activation: step.activation, output, sums }))
    }

    /// Prepares the part that the step at `reader` adds to the gradient of its `input`, if that needs one.
    /// The last part also undoes the input's activation, which saves a pass over memory.
    pub(super) fn contribution(
        &mut self,
        reader: usize,
        input: usize,
        adds_more: bool,
    ) -> Result<Option<Contribution>> {
        if !self.needs_gradient[input] {
            return Ok(None);
        }
        let Flow { owned, ref shared, last_contributor, .. } = self.flows[input];
        let is_last = last_contributor == reader && !adds_more && shared.is_empty();
        let activation = if is_last { self.norm_activation(input)? } else { None };
        let values =
            owned.unwrap_or_else(|| self.lowering.allocate_like(&self.lowering.node(input)));
        let flow = &mut self.flows[input];
        (flow.owned, flow.norm_sums) = (Some(values), activation.map(|it| it.sums));
        Ok(Some(Contribution { values, accumulate: owned.is_some(), activation }))
    }

    /// Adds a finished gradient to that of the node at `index`.
    pub(super) fn hand_over(&mut self, index: usize, gradient: Gradient) -> Result<()> {
        match (gradient.shared, self.flows[index].owned) {
            _ if !self.needs_gradient[index] => {}
            (Some(tensor), _) => self.flows[index].shared.push(tensor),
            (None, None) => self.flows[index].owned = Some(gradient.values),
            (None, Some(sum)) => {
                self.lowering.convert("add gradients", gradient.values, sum, true)?
            }
        }
        Ok(())
    }

    /// Adds a tensor to the gradient of the node at `index`.
    pub(super) fn share(&mut self, index: usize, gradient: &Tensor) -> Result<()> {
        if self.needs_gradient[index] {
            let gradient = gradient.cast(gradient.at(index).element());
            self.lower(gradient.node)?;
            self.flows[index].shared.push(gradient);
        }
        Ok(())
    }

    /// The whole gradient of the node at `index`, if any has reached it.
    pub(super) fn gradient_tensor(&mut self, index: usize) -> Result<Option<Tensor>> {
        let (flow, node) = (&mut self.flows[index], self.lowering.graph.at(index));
        let (owned, shared) = (flow.owned.take(), std::mem::take(&mut flow.shared));
        let owned = owned.map(|values| {
            let tensor =
                node.record(Operation::Source(Source::Computed), &[], node.shape(), node.element());
            self.lowering.set(tensor.node, values);
            tensor
        });
        let mut parts = owned.into_iter().chain(shared);
        let Some(mut sum) = parts.next() else { return Ok(None) };
        for part in parts {
            sum = sum + part;
            self.lower(sum.node)?;
        }
        Ok(Some(sum))
    }

    /// The same in memory, which is the caller's to change if it is `changed`.
    pub(super) fn gradient_values(
        &mut self,
        index: usize,
        changed: bool,
    ) -> Result<Option<Gradient>> {
        let Flow { owned, shared, .. } = self.flows[index].clone();
        if let (None, [only], false) = (owned, &shared[..], changed) {
            return Ok(Some(Gradient {
                values: self.lowering.stored(only.node)?,
                shared: Some(only.clone()),
            }));
        } else if shared.is_empty() {
            return Ok(owned.map(Gradient::from));
        }
        let fresh = self.lowering.allocate_like(&self.lowering.node(index));
        // Parts that lie in memory are added in place, without a formula.
        let stored: Option<Vec<_>> =
            shared.iter().map(|part| self.lowering.contiguous(part.node)).collect();
        let Some(stored) = stored else {
            let Some(sum) = self.gradient_tensor(index)? else { return Ok(None) };
            self.lowering.write(sum.node, fresh)?;
            return Ok(Some(fresh.into()));
        };
        let sum = owned.unwrap_or(fresh);
        for (at, part) in stored.into_iter().enumerate() {
            self.lowering.convert("add gradients", part, sum, owned.is_some() || at > 0)?;
        }
        Ok(Some(sum.into()))
    }
}
