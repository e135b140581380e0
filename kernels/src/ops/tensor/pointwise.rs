//! A chain of elementwise operations on strided views, in one pass over memory.

use super::function::{Binary, Unary};
use crate::ops::Check;
use crate::{DType, Result, Span, SpanMut};

/// The most terms in one [`Pointwise`].
const MAX_TERMS: usize = 256;

/// What a [`Strided`] view looks at.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    /// Floats in memory.
    Stored(Span<'a>),
    /// Random numbers from 0 up to 1 that are never stored. Each depends only on its sample's key,
    /// on `stream` and on its place within the sample.
    Uniform {
        /// Two `u32` for each sample.
        keys: Span<'a>,
        /// Tells the draws from one key apart.
        stream: u32,
        /// The numbers in each sample.
        per_sample: usize,
    },
}

/// A view in which one step along an axis is `strides[axis]` elements. Zero broadcasts.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    /// What it looks at.
    pub elements: Elements<'a>,
    /// Where its first element lies.
    pub offset: usize,
    /// One for each axis.
    pub strides: &'a [usize],
}

/// One step of a formula. Its arguments are the indices of earlier terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// The input with this index.
    Input(usize),
    /// A constant.
    Number(f64),
    /// A function of one term.
    Unary(Unary, usize),
    /// A function of two.
    Binary(Binary, usize, usize),
    /// The second where the first is not zero, else the third.
    Select(usize, usize, usize),
}

/// Computes a formula at each position of `shape`. With one input and no function, it is the
/// strided copy behind permuting, slicing and concatenating.
#[derive(Debug)]
pub struct Pointwise<'a> {
    /// The size of the result and of every view.
    pub shape: &'a [usize],
    /// The formula's inputs.
    pub inputs: &'a [Strided<'a>],
    /// The formula. The last term is the result.
    pub terms: &'a [Term],
    /// The result, in row-major order.
    pub output: SpanMut<'a>,
    /// With `[run, pitch]`, the result is cut into runs that start `pitch` apart, and what lies
    /// between them is left alone. `output` then ends with the last run.
    pub runs: Option<[usize; 2]>,
}

/// The random number at `index` of a sample's stream.
#[inline(always)]
pub(crate) fn uniform(key: [u32; 2], stream: u32, index: u32) -> f32 {
    // A bijection in which every input bit reaches every output bit: MurmurHash3's last step.
    #[inline(always)]
    fn mix(bits: u32) -> u32 {
        let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
        let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
        bits ^ (bits >> 16)
    }
    let (first, second) = (mix(key[0] ^ mix(stream)), mix(key[1].wrapping_add(stream)));
    (mix(mix(index.wrapping_add(first)) ^ second) >> 8) as i32 as f32 / (1 << 24) as f32
}

impl Strided<'_> {
    fn check(&self, check: &Check, shape: &[usize]) -> Result<()> {
        let len = match self.elements {
            Elements::Stored(values) => {
                check.floats("input", values, values.len())?;
                values.len()
            }
            Elements::Uniform { keys, per_sample, .. } => {
                check.span("keys", keys, DType::U32, keys.len().next_multiple_of(2))?;
                (keys.len() / 2).saturating_mul(per_sample)
            }
        };
        let reach =
            |(&len, &stride): (&usize, &usize)| len.saturating_sub(1).saturating_mul(stride);
        let last =
            shape.iter().zip(self.strides).map(reach).fold(self.offset, usize::saturating_add);
        let fits = self.strides.len() == shape.len() && (last < len || shape.contains(&0));
        check.that(fits, || {
            format!("a view of {shape:?} with strides {:?} leaves {len} elements", self.strides)
        })
    }

    fn to_f64(self, shape: &[usize]) -> Result<Vec<f64>> {
        if shape.contains(&0) {
            return Ok(Vec::new());
        }
        let mut places = vec![self.offset];
        for (&len, &stride) in shape.iter().zip(self.strides) {
            places = places.iter().flat_map(|&at| (0..len).map(move |i| at + i * stride)).collect();
        }
        Ok(match self.elements {
            Elements::Stored(values) => {
                let values = values.to_f64()?;
                places.into_iter().map(|at| values[at]).collect()
            }
            Elements::Uniform { keys, stream, per_sample } => {
                let keys = keys.host::<u32>()?.as_chunks().0;
                let draw =
                    |at: usize| uniform(keys[at / per_sample], stream, (at % per_sample) as u32);
                places.into_iter().map(|at| draw(at).into()).collect()
            }
        })
    }
}

impl Pointwise<'_> {
    /// The length and the distance of the output's runs.
    pub(crate) fn run_and_pitch(&self) -> [usize; 2] {
        self.runs.unwrap_or([self.shape.iter().product::<usize>().max(1); 2])
    }

    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let len = check.elements(self.shape)?;
        self.inputs.iter().try_for_each(|input| input.check(check, self.shape))?;
        let in_order = self.terms.iter().enumerate().all(|(index, term)| match *term {
            Term::Input(input) => input < self.inputs.len(),
            Term::Number(_) => true,
            Term::Unary(_, a) => a < index,
            Term::Binary(_, a, b) => a.max(b) < index,
            Term::Select(a, b, c) => a.max(b).max(c) < index,
        });
        check.that(in_order && (1..=MAX_TERMS).contains(&self.terms.len()), || {
            format!("a formula has 1 to {MAX_TERMS} terms, which use only inputs and earlier terms")
        })?;
        let [run, pitch] = self.run_and_pitch();
        check.that((1..=pitch).contains(&run) && len.is_multiple_of(run), || {
            format!("{len} elements make no runs of {run} that are {pitch} apart")
        })?;
        let gaps = (len / run).saturating_sub(1).saturating_mul(pitch - run);
        check.floats("output", &self.output, len.saturating_add(gaps))
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let inputs = self.inputs.iter().map(|input| input.to_f64(self.shape));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let ([run, pitch], mut output) = (self.run_and_pitch(), self.output.as_span().to_f64()?);
        let mut values: Vec<f64> = Vec::new();
        for at in 0..self.shape.iter().product() {
            values.clear();
            for &term in self.terms {
                values.push(match term {
                    Term::Input(input) => inputs[input][at],
                    Term::Number(number) => number,
                    Term::Unary(function, a) => function.apply(values[a]),
                    Term::Binary(function, a, b) => function.apply(values[a], values[b]),
                    Term::Select(test, a, b) => values[if values[test] != 0.0 { a } else { b }],
                });
            }
            output[at / run * pitch + at % run] = values[values.len() - 1];
        }
        self.output.store_f64(&output, false)
    }
}
