//! Sums and maxima along one axis.

use super::function::Binary;
use crate::ops::Check;
use crate::{Result, Span, SpanMut};

/// One axis of a row-major tensor, with the axes on either side of it merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The product of the sizes before it.
    pub outer: usize,
    /// Its own size.
    pub len: usize,
    /// The product of the sizes after it.
    pub inner: usize,
}

/// What a [`Reduce`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// The sum, which is zero for an empty axis.
    Sum,
    /// The largest value or NaN, and minus infinity for an empty axis.
    Max,
}

/// Reduces an axis to one element.
#[derive(Debug)]
pub struct Reduce<'a> {
    /// The axis.
    pub axis: Axis,
    /// What is computed.
    pub reduction: Reduction,
    /// `outer * len * inner` values.
    pub input: Span<'a>,
    /// `outer * inner` values.
    pub output: SpanMut<'a>,
}

impl Reduce<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let Axis { outer, len, inner } = self.axis;
        check.floats("input", self.input, check.elements(&[outer, len, inner])?)?;
        check.floats("output", &self.output, outer * inner)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (function, start) = match self.reduction {
            Reduction::Sum => (Binary::Add, 0.0),
            Reduction::Max => (Binary::Max, f64::NEG_INFINITY),
        };
        let (Axis { len, inner, .. }, mut output) = (self.axis, vec![start; self.output.len()]);
        for (at, value) in self.input.to_f64()?.into_iter().enumerate() {
            let result = &mut output[at / (len * inner) * inner + at % inner];
            *result = function.apply(*result, value);
        }
        self.output.store_f64(&output, false)
    }
}
