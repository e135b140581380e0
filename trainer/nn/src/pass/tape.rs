//! What a forward pass leaves behind.

use std::sync::Arc;

use railkit_kernels::ops::{Activation, ActivationBackward, Operand};
use railkit_kernels::{Buffer, Span};

use super::Output;
use crate::Network;
use crate::plan::{Kind, Plan};

/// The memory of one step.
#[derive(Default)]
pub(super) struct Record {
    /// The result, unless its norm is still pending.
    pub(super) values: Option<Buffer>,
    /// The convolution's result before the norm.
    pub(super) bare: Option<Buffer>,
    pub(super) affine: Option<Buffer>,
    /// Which tap of each window a max pool chose.
    pub(super) winners: Option<Buffer>,
}

pub(super) struct Tape {
    pub(super) plan: Arc<Plan>,
    pub(super) records: Vec<Record>,
}

pub(super) fn held(buffer: &Option<Buffer>) -> Span<'_> {
    buffer.as_ref().expect("the plan keeps a buffer until its last reader").span()
}

impl Tape {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        Self { records: plan.steps.iter().map(|_| Record::default()).collect(), plan }
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = Output<'_>> {
        let output = |&index: &usize| Output {
            dims: self.plan.steps[index].dims,
            values: self.values(index),
        };
        self.plan.outputs.iter().map(output)
    }

    /// The result of a step that has written it out.
    pub(super) fn values(&self, index: usize) -> Span<'_> {
        held(&self.records[index].values)
    }

    /// The result of any step.
    pub(super) fn operand(&self, index: usize) -> Operand<'_> {
        match &self.records[index].values {
            Some(values) => values.into(),
            None => self.normalised(index, self.plan.steps[index].activation),
        }
    }

    /// The output of a step's norm.
    pub(super) fn normalised(&self, index: usize, activation: Activation) -> Operand<'_> {
        let (input, affine) = (self.norm_input(index), held(&self.records[index].affine));
        Operand::Normalised { input, affine, activation }
    }

    pub(super) fn norm_input(&self, index: usize) -> Span<'_> {
        match self.plan.steps[index].kind {
            Kind::Identity => self.values(self.plan.steps[index].input),
            _ => held(&self.records[index].bare),
        }
    }

    /// The gate of a step's norm, which writes `sums`.
    pub(super) fn gate<'a>(&'a self, index: usize, sums: &'a mut Buffer) -> ActivationBackward<'a> {
        let step = &self.plan.steps[index];
        let needs_output = step.residual.is_some() && step.activation != Activation::Identity;
        ActivationBackward {
            input: self.norm_input(index),
            affine: held(&self.records[index].affine),
            activation: step.activation,
            output: needs_output.then(|| self.values(index)),
            sums: sums.span_mut(),
        }
    }

    pub(super) fn release(&mut self, index: usize, network: &mut Network) {
        let Record { values, bare, affine, winners } = std::mem::take(&mut self.records[index]);
        [winners, values, bare].into_iter().for_each(|buffer| network.maps.give(buffer));
        network.rows.give(affine);
    }
}
