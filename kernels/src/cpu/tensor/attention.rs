//! A task copies one head's keys and values to scratch memory, and takes the queries a block at a
//! time: only that block's scores exist, and they stay in cache. In the backward pass a task owns
//! a whole head, so the keys' and values' gradients add up in order.

use super::floats::{Block, Floats, FloatsMut};
use super::matmul::multiply;
use super::rows;
use super::softmax::exponentiate;
use crate::Result;
use crate::cpu::matrix::Matrix;
use crate::cpu::patch::share;
use crate::cpu::simd::{MAX_LANES, Simd};
use crate::cpu::workers::Workers;
use crate::ops::{Attention, AttentionBackward, AttentionInputs, AttentionMask, AttentionShape};

/// Queries in a block.
const QUERIES: usize = 48;

struct Heads<'a> {
    shape: AttentionShape,
    query: Floats<'a>,
    key: Floats<'a>,
    value: Floats<'a>,
    mask: Option<(AttentionMask<'a>, &'a [f32])>,
    /// The distance of two tokens in scratch memory, and of two rows of scores.
    pitch: usize,
    span: usize,
}

impl<'a> Heads<'a> {
    fn new(
        AttentionInputs { shape, query, key, value, mask }: AttentionInputs<'a>,
    ) -> Result<Self> {
        Ok(Self {
            shape,
            query: Floats::new(query)?,
            key: Floats::new(key)?,
            value: Floats::new(value)?,
            mask: mask
                .map(|mask| mask.blocked.host().map(|blocked| (mask, blocked)))
                .transpose()?,
            pitch: shape.width.next_multiple_of(MAX_LANES),
            // An odd number of cache lines, or a column would fall into a few sets of the cache.
            span: (shape.keys.div_ceil(MAX_LANES) | 1) * MAX_LANES,
        })
    }

    /// The `rows` tokens from `first` on, of a sample's `tokens`. `head` counts through the batch.
    fn block(&self, head: usize, tokens: usize, first: usize, rows: usize) -> Block {
        let AttentionShape { heads, width, .. } = self.shape;
        let start = ((head / heads * tokens + first) * heads + head % heads) * width;
        Block { start, rows, columns: width, pitch: heads * width }
    }

    fn keys(&self, head: usize) -> Block {
        self.block(head, self.shape.keys, 0, self.shape.keys)
    }

    fn queries(&self, head: usize, first: usize) -> Block {
        self.block(head, self.shape.queries, first, QUERIES.min(self.shape.queries - first))
    }

    /// Copies a head's keys or values to `tokens`, and their transpose to `turned`.
    fn pack<S: Simd>(
        &self,
        simd: S,
        from: Floats,
        head: usize,
        tokens: &mut [f32],
        turned: &mut [f32],
    ) {
        from.read_block(simd, self.keys(head), tokens, self.pitch);
        let AttentionShape { keys: rows, width: columns, .. } = self.shape;
        Matrix { values: tokens, rows, columns, pitch: self.pitch }
            .transpose(simd, turned, self.span, self.span);
    }

    fn scale(&self) -> f32 {
        (self.shape.width as f32).sqrt().recip()
    }

    /// How many leading keys no query of the block at `first` sees, in whole vectors. RT-DETR hides
    /// its denoising queries so, which are two fifths of the keys.
    fn unseen<S: Simd>(&self, simd: S, head: usize, first: usize) -> usize {
        let (Some((mask, blocked)), AttentionShape { queries, keys, heads, .. }) =
            (self.mask, self.shape)
        else {
            return 0;
        };
        let mut vectors = (keys - 1) / MAX_LANES;
        let found = &mut vectors;
        vectorised!(simd, move {
            for query in first..queries.min(first + QUERIES) {
                let row = blocked[mask.row(queries, head / heads, query) * keys..].as_chunks::<MAX_LANES>().0;
                let is_seen = |keys: &[f32; MAX_LANES]| keys.iter().fold(false, |seen, &it| seen | (it == 0.0));
                *found = row[..*found].iter().position(is_seen).unwrap_or(*found);
            }
        });
        vectors * MAX_LANES
    }

    /// Copies the block of queries at `first` to `query`, and writes its rows of weights for the keys
    /// after `unseen`. They lack the returned factors, which cost less on the narrow rows that they
    /// are multiplied into.
    fn weigh<S: Simd>(
        &self,
        simd: S,
        (head, first, unseen): (usize, usize, usize),
        turned_keys: &[f32],
        query: &mut [f32],
        weights: &mut [f32],
    ) -> [f32; QUERIES] {
        let AttentionShape { queries, keys, heads, width, .. } = self.shape;
        let (block, scale) = (self.queries(head, first), self.scale());
        self.query.read_block(simd, block, query, self.pitch);
        let left = ((&*query, self.pitch), false);
        multiply(
            simd,
            [block.rows, width, keys - unseen],
            left,
            (&turned_keys[unseen..], self.span),
            (weights, self.span),
            false,
        );
        let mut factors = [0.0; QUERIES];
        let blocked = self.mask.map(|(mask, blocked)| {
            move |query: usize| {
                &blocked[mask.row(queries, head / heads, query) * keys..][unseen..keys]
            }
        });
        let rows = weights.chunks_mut(self.span).zip(&mut factors).take(block.rows);
        vectorised!(simd, move {
            for (query, (row, factor)) in (first..).zip(rows) {
                *factor = exponentiate(simd, &mut row[..keys - unseen], blocked.map(|of| of(query)), scale);
            }
        });
        factors
    }
}

/// Multiplies each row of `block` by its factor.
fn scale_rows<S: Simd>(simd: S, block: &mut [f32], pitch: usize, factors: &[f32]) {
    vectorised!(simd, move {
        for (row, &factor) in block.chunks_exact_mut(pitch).zip(factors) {
            for i in (0..pitch).step_by(S::LANES) {
                simd.put(row, i, simd.mul(simd.get(row, i), simd.splat(factor)));
            }
        }
    });
}

pub(super) fn forward<S: Simd>(simd: S, workers: &Workers, mut operation: Attention) -> Result<()> {
    if operation.inputs.key.is_empty() || operation.output.is_empty() {
        return operation.output.store_f64(&vec![0.0; operation.output.len()], false);
    }
    let (all, output) = (Heads::new(operation.inputs)?, FloatsMut::new(operation.output)?);
    let Heads { shape: AttentionShape { batch, queries, keys, heads, width }, pitch, span, .. } =
        all;
    let blocks = queries.div_ceil(QUERIES);
    let parts = workers.parts_wanted(batch * heads).min(blocks);
    let lengths = [keys * pitch, width * span, QUERIES * pitch, QUERIES * span];
    workers.run_with(
        batch * heads * parts,
        lengths,
        |task, [values, turned_keys, tokens, weights]| {
            let (head, part) = (task / parts, task % parts);
            all.pack(simd, all.key, head, values, turned_keys);
            all.value.read_block(simd, all.keys(head), values, pitch);
            for first in share(blocks, parts, part).map(|block| block * QUERIES) {
                let unseen = all.unseen(simd, head, first);
                let factors = all.weigh(simd, (head, first, unseen), turned_keys, tokens, weights);
                let block = all.queries(head, first);
                multiply(
                    simd,
                    [block.rows, keys - unseen, width],
                    ((weights, span), false),
                    (&values[unseen * pitch..], pitch),
                    (tokens, pitch),
                    false,
                );
                scale_rows(simd, tokens, pitch, &factors[..block.rows]);
                // SAFETY: each task has its own queries of its head.
                unsafe { output.write_block(simd, block, tokens, pitch) };
            }
        },
    )
}

pub(super) fn backward<S: Simd>(
    simd: S,
    workers: &Workers,
    mut operation: AttentionBackward,
) -> Result<()> {
    if operation.inputs.key.is_empty() || operation.inputs.query.is_empty() {
        let mut gradients = operation.gradients.iter_mut();
        return gradients
            .try_for_each(|gradient| gradient.store_f64(&vec![0.0; gradient.len()], false));
    }
    let (all, grad_output) = (Heads::new(operation.inputs)?, Floats::new(operation.grad_output)?);
    let [to_query, to_key, to_value] = operation.gradients.map(FloatsMut::new);
    let (to_query, to_key, to_value) = (to_query?, to_key?, to_value?);
    let Heads { shape: AttentionShape { batch, queries, keys, heads, width }, pitch, span, .. } =
        all;
    let (tokens, turned, block, scores) =
        (keys * pitch, width * span, QUERIES * pitch, QUERIES * span);
    let lengths = [tokens, tokens, tokens, turned, turned, block, block, scores, scores];
    workers.run_with(batch * heads, lengths, |head, scratch| {
        let [key, grad_key, grad_value, turned_keys, turned_values, query, grad, weights, slopes] =
            scratch;
        all.pack(simd, all.value, head, key, turned_values);
        all.pack(simd, all.key, head, key, turned_keys);
        grad_key.fill(0.0);
        grad_value.fill(0.0);
        for first in (0..queries).step_by(QUERIES) {
            let (block, unseen, scale) =
                (all.queries(head, first), all.unseen(simd, head, first), all.scale());
            let (rows, keys, seen) = (block.rows, keys - unseen, unseen * pitch);
            let factors = all.weigh(simd, (head, first, unseen), turned_keys, query, weights);
            grad_output.read_block(simd, block, grad, pitch);
            scale_rows(simd, grad, pitch, &factors[..rows]);
            multiply(
                simd,
                [keys, rows, width],
                ((weights, span), true),
                (grad, pitch),
                (&mut grad_value[seen..], pitch),
                true,
            );
            multiply(
                simd,
                [rows, width, keys],
                ((grad, pitch), false),
                (&turned_values[unseen..], span),
                (slopes, span),
                false,
            );
            let pairs = slopes.chunks_mut(span).zip(weights.chunks(span));
            vectorised!(simd, move {
                for ((slopes, weights), factor) in pairs.zip(&factors[..rows]) {
                    let (slopes, weights) = (&mut slopes[..keys], &weights[..keys]);
                    let mean = simd.splat(rows::dot(simd, slopes, weights) * factor);
                    for_vectors!(S, keys, |i| {
                        let weight = simd.mul(simd.splat(scale), simd.load(&weights[i..]));
                        let slope = simd.mul(weight, simd.sub(simd.load(&slopes[i..]), mean));
                        simd.store(&mut slopes[i..], slope)
                    });
                }
            });
            multiply(
                simd,
                [keys, rows, width],
                ((slopes, span), true),
                (query, pitch),
                (&mut grad_key[seen..], pitch),
                true,
            );
            multiply(
                simd,
                [rows, keys, width],
                ((slopes, span), false),
                (&key[seen..], pitch),
                (grad, pitch),
                false,
            );
            // SAFETY: each task has its own head.
            unsafe { to_query.write_block(simd, block, grad, pitch) };
        }
        // SAFETY: each task has its own head.
        unsafe {
            to_key.write_block(simd, all.keys(head), grad_key, pitch);
            to_value.write_block(simd, all.keys(head), grad_value, pitch);
        }
    })
}
