//! A tensor that is not in memory: elementwise functions of strided views. A chain of such
//! operations grows one formula, which costs one pass over memory when a kernel needs its values.

use railkit_kernels::ops::{Activation, Binary, Elements, Pointwise, Strided, Term};

use super::frame::Frame;
use super::value::Value;
use crate::Result;
use crate::graph::elements;

/// A longer formula's intermediate values would leave the fastest caches.
pub(crate) const MAX_TERMS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    Stored(Value),
    Uniform { keys: Value, stream: u32, per_sample: usize },
}

/// A view. An axis of size one has the stride 0, so that equal views compare equal.
#[derive(Clone, Debug, PartialEq)]
struct Load {
    origin: Origin,
    offset: usize,
    strides: Vec<usize>,
}

/// The last term is the result.
#[derive(Clone, Debug)]
pub(crate) struct Formula {
    shape: Vec<usize>,
    loads: Vec<Load>,
    terms: Vec<Term>,
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| if shape[axis] == 1 { 0 } else { elements(&shape[axis + 1..]) };
    (0..shape.len()).map(stride).collect()
}

impl Formula {
    /// A formula without terms yet.
    pub fn new(shape: &[usize]) -> Self {
        Self { shape: shape.into(), loads: Vec::new(), terms: Vec::new() }
    }

    pub fn number(shape: &[usize], number: f64) -> Self {
        Self { terms: vec![Term::Number(number)], ..Self::new(shape) }
    }

    pub fn stored(shape: &[usize], value: Value) -> Self {
        Self::load(shape, Origin::Stored(value))
    }

    /// Random numbers. The first axis counts samples, each of which has two `keys`.
    pub fn uniform(shape: &[usize], keys: Value, stream: u32) -> Self {
        Self::load(shape, Origin::Uniform { keys, stream, per_sample: elements(&shape[1..]) })
    }

    fn load(shape: &[usize], origin: Origin) -> Self {
        let loads = vec![Load { origin, offset: 0, strides: row_major(shape) }];
        Self { shape: shape.into(), loads, terms: vec![Term::Input(0)] }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of terms.
    pub fn len(&self) -> usize {
        self.terms.len()
    }

    /// The memory that already holds the result, in row-major order.
    pub fn contiguous(&self) -> Option<Value> {
        let ([_], [Load { origin: Origin::Stored(value), offset, strides }]) =
            (&self.terms[..], &self.loads[..])
        else {
            return None;
        };
        (*strides == row_major(&self.shape)).then(|| value.part(*offset, elements(&self.shape)))
    }

    /// The index of `term`, which is added unless it is there.
    pub fn push(&mut self, term: Term) -> usize {
        position_or_push(&mut self.terms, term)
    }

    /// Adds the terms of a formula of the same shape, and returns the index of its result.
    pub fn include(&mut self, other: &Self) -> usize {
        let mut own: Vec<usize> = Vec::with_capacity(other.len());
        for &term in &other.terms {
            let term = match term {
                Term::Input(load) => {
                    Term::Input(position_or_push(&mut self.loads, other.loads[load].clone()))
                }
                Term::Number(_) => term,
                Term::Unary(function, a) => Term::Unary(function, own[a]),
                Term::Binary(function, a, b) => Term::Binary(function, own[a], own[b]),
                Term::Select(test, a, b) => Term::Select(own[test], own[a], own[b]),
            };
            own.push(self.push(term));
        }
        own[own.len() - 1]
    }

    /// Adds `activation` of the term `x`, and returns the index of the result.
    pub fn activate(&mut self, activation: Activation, mut x: usize) -> usize {
        let (low, high) = activation.bounds();
        for (function, bound) in [(Binary::Max, low), (Binary::Min, high)] {
            if bound.is_finite() {
                let bound = self.push(Term::Number(bound.into()));
                x = self.push(Term::Binary(function, x, bound));
            }
        }
        x
    }

    /// Broadcasts to `shape`.
    pub fn expand(mut self, shape: &[usize]) -> Self {
        let new_axes = vec![0; shape.len() - self.shape.len()];
        self.loads.iter_mut().for_each(|load| drop(load.strides.splice(..0, new_axes.clone())));
        Self { shape: shape.into(), ..self }
    }

    pub fn permute(mut self, axes: &[usize]) -> Self {
        let permuted = |sizes: &[usize]| axes.iter().map(|&axis| sizes[axis]).collect();
        self.loads.iter_mut().for_each(|load| load.strides = permuted(&load.strides));
        Self { shape: permuted(&self.shape), ..self }
    }

    pub fn narrow(mut self, axis: usize, start: usize, len: usize) -> Self {
        self.shape[axis] = len;
        for Load { offset, strides, .. } in &mut self.loads {
            *offset += start * strides[axis];
            strides[axis] *= usize::from(len != 1);
        }
        self
    }

    /// `None` if a view has no strides for that shape. Neither shape may be empty.
    pub fn reshape(mut self, shape: &[usize]) -> Option<Self> {
        for load in &mut self.loads {
            load.strides = restride(&self.shape, &load.strides, shape)?;
        }
        Some(Self { shape: shape.into(), ..self })
    }

    /// Computes the result. `runs` is as in [`Pointwise`].
    pub(super) fn run(&self, frame: &Frame, output: Value, runs: Option<[usize; 2]>) -> Result<()> {
        let mut inputs = Vec::with_capacity(self.loads.len());
        for Load { origin, offset, strides } in &self.loads {
            let elements = match *origin {
                Origin::Stored(value) => Elements::Stored(frame.read(value)?),
                Origin::Uniform { keys, stream, per_sample } => {
                    Elements::Uniform { keys: frame.read(keys)?, stream, per_sample }
                }
            };
            inputs.push(Strided { elements, offset: *offset, strides });
        }
        let (shape, terms, output) = (&self.shape, &self.terms, frame.write(output)?);
        frame.run(Pointwise { shape, inputs: &inputs, terms, output, runs })
    }
}

fn position_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// The strides with which a view of `from` has the shape `to`.
fn restride(from: &[usize], strides: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    // The stretches that are evenly spaced, each with its length and stride, the innermost last.
    let mut stretches: Vec<(usize, usize)> = Vec::new();
    for (&len, &stride) in from.iter().zip(strides).filter(|(len, _)| **len != 1) {
        match stretches.last_mut() {
            Some((outer, step)) if *step == len * stride => {
                (*outer, *step) = (*outer * len, stride)
            }
            _ => stretches.push((len, stride)),
        }
    }
    let mut result = vec![0; to.len()];
    for (axis, &len) in to.iter().enumerate().rev().filter(|(_, len)| **len != 1) {
        let (left, stride) = stretches.pop().filter(|(left, _)| left.is_multiple_of(len))?;
        result[axis] = stride;
        stretches.extend((left > len).then_some((left / len, stride * len)));
    }
    Some(result)
}
