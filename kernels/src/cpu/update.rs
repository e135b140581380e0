//! The fused update. Both passes are bound by memory, so each touches every element once.
//!
//! Tensors are cut into blocks of a fixed size, one task each. The norm is summed in 64 lanes per
//! block and then over the blocks in order, and nothing uses FMA, so every level and every number
//! of threads gives the same bits.

use std::sync::atomic::{AtomicU64, Ordering};

use super::Cpu;
use super::prefetch::fetch;
use super::simd::Simd;
use crate::ops::{Algorithm, Update, UpdateKernels, UpdateRule};
use crate::{Result, SpanMut};

/// Long enough for the prefetchers, and short enough to give 64 cores work on a small model.
const BLOCK: usize = 1 << 15;
const SUMS: usize = 64;
/// How many elements ahead memory is fetched. The processor's own prefetcher stops at each page.
const AHEAD: usize = 512;

impl UpdateKernels for Cpu {
    fn update(&self, mut update: Update<'_>) -> Result<()> {
        let factor = update.decide(|gradients, unscale| self.sum_squares(&gradients, unscale))?;
        let shares = [update.average_decay, 1.0 - update.average_decay].map(|share| share as f32);
        let mut blocks = Vec::new();
        for (tensor, &steps) in update.tensors.into_iter().zip(update.steps.as_span().host()?) {
            if tensor.gradient.is_none() && tensor.average.is_none() {
                continue;
            }
            let formula = Formula::new(tensor.rule, steps, factor.unwrap_or_default());
            let gradient = tensor.gradient.map_or(Ok(&[][..]), |span| span.host())?;
            let mut gradient = gradient.chunks(BLOCK);
            let mut first = blocks_of(tensor.first_moment)?;
            let mut second = blocks_of(tensor.second_moment)?;
            let mut max_second = blocks_of(tensor.max_second_moment)?;
            let mut average = blocks_of(tensor.average)?;
            blocks.extend(blocks_of(Some(tensor.value))?.map(|value| Block {
                formula,
                value,
                gradient: gradient.next().unwrap_or_default(),
                first: first.next().unwrap_or_default(),
                second: second.next().unwrap_or_default(),
                max_second: max_second.next().unwrap_or_default(),
                average: average.next().unwrap_or_default(),
            }));
        }
        // Backwards, since the gradients that were measured last are still in the cache.
        self.workers.for_each(blocks.into_iter().rev(), |_, block| {
            with_simd!(self, |simd| vectorised!(simd, block.apply(simd, shares)));
        });
        Ok(())
    }
}

impl Cpu {
    fn sum_squares(&self, gradients: &[&[f32]], unscale: f32) -> f64 {
        let blocks: Vec<_> = gradients.iter().flat_map(|gradient| gradient.chunks(BLOCK)).collect();
        let sums: Vec<_> = blocks.iter().map(|_| AtomicU64::new(0)).collect();
        self.workers.run(blocks.len(), |index| {
            let sum = with_simd!(self, |simd| vectorised!(simd, squares(blocks[index], unscale)));
            sums[index].store(sum.to_bits(), Ordering::Relaxed);
        });
        sums.into_iter().fold(0.0, |total, sum| total + f64::from_bits(sum.into_inner()))
    }
}

#[inline(always)]
fn squares(block: &[f32], unscale: f32) -> f64 {
    let square = |gradient: f32| (gradient * unscale) * (gradient * unscale);
    let mut sums = [0.0f32; SUMS];
    let (rows, tail) = block.as_chunks::<SUMS>();
    for row in rows {
        (0..SUMS).step_by(16).for_each(|line| fetch(row.as_ptr().wrapping_add(2 * AHEAD + line)));
        for lane in 0..SUMS {
            sums[lane] += square(row[lane]);
        }
    }
    sums.into_iter().chain(tail.iter().copied().map(square)).map(f64::from).sum()
}

fn blocks_of(span: Option<SpanMut<'_>>) -> Result<std::slice::ChunksMut<'_, f32>> {
    Ok(span.map(SpanMut::host).transpose()?.unwrap_or_default().chunks_mut(BLOCK))
}

/// A rule at one step, with all that is the same for every element worked out.
#[derive(Clone, Copy)]
struct Formula {
    /// `g = unscale * gradient + l2 * value`.
    unscale: f32,
    l2: f32,
    /// `value = keep * value - rate * direction`.
    keep: f32,
    rate: f32,
    /// `first = momentum[0] * first + momentum[1] * g`.
    momentum: [f32; 2],
    direction: Direction,
}

#[derive(Clone, Copy)]
enum Direction {
    Gradient,
    Momentum,
    Nesterov { momentum: f32 },
    Adam { variance: [f32; 2], debias: f32, eps: f32 },
}

impl Formula {
    fn new(
        UpdateRule { algorithm, lr, weight_decay }: UpdateRule,
        step: f32,
        unscale: f32,
    ) -> Self {
        let (l2, keep) = match algorithm {
            Algorithm::AdamW { .. } => (0.0, 1.0 - lr * weight_decay),
            _ => (weight_decay, 1.0),
        };
        let (rate, momentum, direction) = match algorithm {
            Algorithm::AdamW { betas: [b1, b2], eps }
            | Algorithm::Adam { betas: [b1, b2], eps } => {
                let variance = [b2 as f32, (1.0 - b2) as f32];
                let debias = (1.0 - b2.powf(step.into())).sqrt().recip() as f32;
                let direction = Direction::Adam { variance, debias, eps: eps as f32 };
                (lr / (1.0 - b1.powf(step.into())), [b1, 1.0 - b1], direction)
            }
            Algorithm::Sgd { momentum: 0.0, .. } => (lr, [0.0; 2], Direction::Gradient),
            Algorithm::Sgd { momentum, dampening, nesterov } => {
                let blend = if step == 1.0 { [0.0, 1.0] } else { [momentum, 1.0 - dampening] };
                let ahead = Direction::Nesterov { momentum: momentum as f32 };
                (lr, blend, if nesterov { ahead } else { Direction::Momentum })
            }
        };
        let momentum = momentum.map(|factor| factor as f32);
        Self { unscale, l2: l2 as f32, keep: keep as f32, rate: rate as f32, momentum, direction }
    }

    /// Advances the moments, and returns the new value.
    #[inline(always)]
    fn step<S: Simd>(
        &self,
        simd: S,
        value: S::V,
        gradient: S::V,
        moments: &mut [S::V; 3],
        amsgrad: bool,
    ) -> S::V {
        let [first, second, max_second] = moments;
        let g = blend(simd, [self.unscale, self.l2], gradient, value);
        let direction = match self.direction {
            Direction::Gradient => g,
            Direction::Momentum => advance(simd, first, self.momentum, g),
            Direction::Nesterov { momentum } => {
                blend(simd, [1.0, momentum], g, advance(simd, first, self.momentum, g))
            }
            Direction::Adam { variance, debias, eps } => {
                let first = advance(simd, first, self.momentum, g);
                let mut second = advance(simd, second, variance, simd.mul(g, g));
                if amsgrad {
                    second = simd.clamp(second, *max_second, simd.splat(f32::INFINITY));
                    *max_second = second;
                }
                let deviation = simd.mul(simd.sqrt(second), simd.splat(debias));
                simd.div(first, simd.add(deviation, simd.splat(eps)))
            }
        };
        blend(simd, [self.keep, -self.rate], value, direction)
    }
}

/// The same stretch of each of a tensor's spans. An absent one is empty.
struct Block<'a> {
    formula: Formula,
    value: &'a mut [f32],
    gradient: &'a [f32],
    first: &'a mut [f32],
    second: &'a mut [f32],
    max_second: &'a mut [f32],
    average: &'a mut [f32],
}

impl Block<'_> {
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, shares: [f32; 2]) {
        // A loop that asks about each span in each turn cannot keep up with memory.
        let present = [self.gradient, self.first, self.second].map(|span| !span.is_empty());
        match (present, self.formula.direction) {
            ([true, true, true], Direction::Adam { .. }) if !self.max_second.is_empty() => {
                self.sweep::<S, 4>(simd, shares)
            }
            ([true, true, true], Direction::Adam { .. }) => self.sweep::<S, 3>(simd, shares),
            ([true, true, _], _) => self.sweep::<S, 2>(simd, shares),
            ([true, ..], _) => self.sweep::<S, 1>(simd, shares),
            ([false, ..], _) => self.sweep::<S, 0>(simd, shares),
        }
    }

    /// Uses the first `SPANS` of the gradient, its two moments and the second's maximum.
    #[inline(always)]
    fn sweep<S: Simd, const SPANS: usize>(self, simd: S, shares: [f32; 2]) {
        let Self { formula, value: values, gradient, first, second, max_second, average } = self;
        let len = |span: usize| if span < SPANS { values.len() } else { 0 };
        let (gradient, first, second) =
            (&gradient[..len(0)], &mut first[..len(1)], &mut second[..len(2)]);
        let max_second = &mut max_second[..len(3)];
        let mut average = average.get_mut(..values.len());
        let zero = simd.splat(0.0);
        for_vectors!(S, values.len(), |at| {
            // Large tensors are aligned alike, and a load waits for an earlier store whose address
            // has the same low bits. So all loads come first, which nearly halves the time.
            let mut value = load(simd, values, at);
            let mut moments = [
                if SPANS > 1 { load(simd, first, at) } else { zero },
                if SPANS > 2 { load(simd, second, at) } else { zero },
                if SPANS > 3 { load(simd, max_second, at) } else { zero },
            ];
            let old = if let Some(average) = &average { load(simd, average, at) } else { zero };
            if SPANS > 0 {
                value =
                    formula.step(simd, value, load(simd, gradient, at), &mut moments, SPANS > 3);
                simd.store(&mut values[at..], value);
            }
            if SPANS > 1 {
                simd.store(&mut first[at..], moments[0]);
            }
            if SPANS > 2 {
                simd.store(&mut second[at..], moments[1]);
            }
            if SPANS > 3 {
                simd.store(&mut max_second[at..], moments[2]);
            }
            if let Some(average) = &mut average {
                // Two products and a sum round as RT-DETR's average does.
                let kept = simd.mul(simd.splat(shares[0]), old);
                simd.store(
                    &mut average[at..],
                    simd.add(kept, simd.mul(simd.splat(shares[1]), value)),
                );
            }
        });
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, from: &[f32], at: usize) -> S::V {
    fetch(from.as_ptr().wrapping_add(at + AHEAD));
    simd.load(&from[at..])
}

#[inline(always)]
fn blend<S: Simd>(simd: S, factors: [f32; 2], a: S::V, b: S::V) -> S::V {
    simd.add(simd.mul(simd.splat(factors[0]), a), simd.mul(simd.splat(factors[1]), b))
}

/// Blends `input` into `moment`, flushing subnormals to zero, and returns the result.
#[inline(always)]
fn advance<S: Simd>(simd: S, moment: &mut S::V, factors: [f32; 2], input: S::V) -> S::V {
    let next = blend(simd, factors, *moment, input);
    let (low, high) = (simd.splat(-f32::MIN_POSITIVE), simd.splat(f32::MIN_POSITIVE));
    *moment = simd.sub(next, simd.gate(next, low, high, next));
    *moment
}
