//! Multi-head scaled dot-product attention, which never stores all of its scores.

use crate::ops::Check;
use crate::{Result, Span, SpanMut};

/// The geometry of an [`Attention`]. Tokens are laid out as sample, token, head, channel, which is
/// how a linear layer leaves them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionShape {
    /// The number of samples.
    pub batch: usize,
    /// Each sample's queries.
    pub queries: usize,
    /// Each sample's keys, and values.
    pub keys: usize,
    /// The number of heads.
    pub heads: usize,
    /// The channels of one head.
    pub width: usize,
}

impl AttentionShape {
    /// The most channels of a head on a GPU.
    pub const WIDEST_ON_CUDA: usize = 64;
}

/// The keys that a query may not attend to. One that is left with none gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct AttentionMask<'a> {
    /// Rows of one `f32` for each key, which is not zero if the key is blocked.
    pub blocked: Span<'a>,
    /// Whether each sample has its own rows.
    pub per_sample: bool,
    /// Whether each query has its own row.
    pub per_query: bool,
}

impl AttentionMask<'_> {
    /// The index of a query's row.
    pub(crate) fn row(&self, queries: usize, sample: usize, query: usize) -> usize {
        let sample = if self.per_sample { sample } else { 0 };
        if self.per_query { sample * queries + query } else { sample }
    }
}

/// What both passes read.
#[derive(Clone, Copy, Debug)]
pub struct AttentionInputs<'a> {
    /// The geometry.
    pub shape: AttentionShape,
    /// The queries.
    pub query: Span<'a>,
    /// The keys.
    pub key: Span<'a>,
    /// The values.
    pub value: Span<'a>,
    /// The mask.
    pub mask: Option<AttentionMask<'a>>,
}

impl AttentionInputs<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let AttentionShape { batch, queries, keys, heads, width } = self.shape;
        check.floats("query", self.query, check.elements(&[batch, queries, heads, width])?)?;
        check.floats("key", self.key, check.elements(&[batch, keys, heads, width])?)?;
        check.floats("value", self.value, self.key.len())?;
        let Some(AttentionMask { blocked, per_sample, per_query }) = self.mask else {
            return Ok(());
        };
        let rows = [if per_sample { batch } else { 1 }, if per_query { queries } else { 1 }, keys];
        check.f32("mask", blocked, check.elements(&rows)?)
    }

    /// Visits where each head of each query starts, with the start and weight of each open key.
    fn for_each_row(&self, mut visit: impl FnMut(usize, &[(usize, f64)])) -> Result<()> {
        let AttentionShape { batch, queries, keys, heads, width } = self.shape;
        let (query, key) = (self.query.to_f64()?, self.key.to_f64()?);
        let blocked = self.mask.map_or(Ok(Vec::new()), |mask| mask.blocked.to_f64())?;
        for row in 0..batch * queries * heads {
            let (sample, index, head) =
                (row / (queries * heads), row / heads % queries, row % heads);
            let is_open = |k: &usize| {
                self.mask
                    .is_none_or(|mask| blocked[mask.row(queries, sample, index) * keys + k] == 0.0)
            };
            let starts =
                (0..keys).filter(is_open).map(|k| ((sample * keys + k) * heads + head) * width);
            let score =
                |at: usize| dot(&query[row * width..], &key[at..], width) / (width as f64).sqrt();
            let mut weights = Vec::from_iter(starts.map(|at| (at, score(at))));
            let top = weights.iter().map(|&(_, score)| score).fold(f64::MIN, f64::max);
            let total: f64 = weights.iter().map(|(_, score)| (score - top).exp()).sum();
            weights.iter_mut().for_each(|(_, score)| *score = (*score - top).exp() / total);
            visit(row * width, &weights);
        }
        Ok(())
    }
}

fn dot(a: &[f64], b: &[f64], len: usize) -> f64 {
    (0..len).map(|i| a[i] * b[i]).sum()
}

/// `softmax(query * key^T / sqrt(width)) * value` for each head.
#[derive(Debug)]
pub struct Attention<'a> {
    /// What it reads.
    pub inputs: AttentionInputs<'a>,
    /// The result, laid out like the queries.
    pub output: SpanMut<'a>,
}

impl Attention<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        self.inputs.check(check)?;
        check.floats("output", &self.output, self.inputs.query.len())
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (value, mut output) = (self.inputs.value.to_f64()?, vec![0.0; self.output.len()]);
        self.inputs.for_each_row(|row, weights| {
            for &(at, weight) in weights {
                (0..self.inputs.shape.width)
                    .for_each(|c| output[row + c] += weight * value[at + c]);
            }
        })?;
        self.output.store_f64(&output, false)
    }
}

/// The gradients of an [`Attention`], which works its weights out again.
#[derive(Debug)]
pub struct AttentionBackward<'a> {
    /// The inputs of the forward pass.
    pub inputs: AttentionInputs<'a>,
    /// The gradient of its output.
    pub grad_output: Span<'a>,
    /// The gradients of the queries, the keys and the values.
    pub gradients: [SpanMut<'a>; 3],
}

impl AttentionBackward<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        self.inputs.check(check)?;
        let (queries, keys) = (self.inputs.query.len(), self.inputs.key.len());
        check.floats("grad_output", self.grad_output, queries)?;
        let mut gradients = self.gradients.iter().zip([queries, keys, keys]);
        gradients.try_for_each(|(gradient, len)| check.floats("gradients", gradient, len))
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let AttentionInputs { query, key, value, shape: AttentionShape { width, .. }, .. } =
            self.inputs;
        let (query, key, value) = (query.to_f64()?, key.to_f64()?, value.to_f64()?);
        let (grad, scale) = (self.grad_output.to_f64()?, (width as f64).sqrt().recip());
        let mut gradients = [&query, &key, &value].map(|values| vec![0.0; values.len()]);
        self.inputs.for_each_row(|row, weights| {
            let slope = |at: usize| dot(&grad[row..], &value[at..], width);
            let mean: f64 = weights.iter().map(|&(at, weight)| weight * slope(at)).sum();
            for &(at, weight) in weights {
                let grad_score = scale * weight * (slope(at) - mean);
                for c in 0..width {
                    gradients[0][row + c] += grad_score * key[at + c];
                    gradients[1][at + c] += grad_score * query[row + c];
                    gradients[2][at + c] += weight * grad[row + c];
                }
            }
        })?;
        let mut targets = self.gradients.iter_mut().zip(&gradients);
        targets.try_for_each(|(target, values)| target.store_f64(values, false))
    }
}
