//! A task works on one head of one sample, whose channels are the vector. In the backward pass it
//! owns that head's gradient and adds to it query by query, so it needs no atomics.

use super::floats::{Block, Floats, FloatsMut};
use super::rows;
use super::taps::{Maps, POINTS, Taps, padded};
use crate::Result;
use crate::cpu::patch::share;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{DeformableSample, DeformableSampleBackward, SamplingInputs, SamplingShape};

/// One head's cells in scratch memory, each a whole number of vectors. In place they would lie a power
/// of two apart, and so fall into a few sets of the cache.
struct Head {
    block: Block,
    pitch: usize,
}

impl Head {
    /// `head` counts through the batch.
    fn new<S: Simd>(shape: &SamplingShape, head: usize) -> Self {
        let (&SamplingShape { heads, width, .. }, cells) = (shape, shape.cells());
        let start = (head / heads.max(1) * cells * heads + head % heads.max(1)) * width;
        let block = Block { start, rows: cells, columns: width, pitch: heads * width };
        Self { block, pitch: width.next_multiple_of(S::LANES) }
    }

    /// Maps without cells have one of zeros.
    fn len(&self) -> usize {
        self.block.rows.max(1) * self.pitch
    }

    fn read<S: Simd>(&self, simd: S, value: Floats, to: &mut [f32]) {
        if self.block.rows == 0 || self.block.columns < self.pitch {
            to.fill(0.0);
        }
        value.read_block(simd, self.block, to, self.pitch);
    }
}

pub(super) fn forward<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: DeformableSample,
) -> Result<()> {
    let SamplingInputs { shape, value, locations, weights } = operation.inputs;
    let &SamplingShape { batch, queries, heads, width, .. } = shape;
    let (locations, weights) = (locations.host::<f32>()?.as_chunks().0, weights.host::<f32>()?);
    let (value, output) = (Floats::new(value)?, FloatsMut::new(operation.output)?);
    let (groups, points, first) = (&Maps::all(shape)?, shape.points(), Head::new::<S>(shape, 0));
    let (parts, pitch) = (workers.threads().div_ceil((batch * heads).max(1)), first.pitch);
    workers.run_with(batch * heads * parts, [first.len(), pitch], |task, [values, sums]| {
        let (head, part) = (task / parts, task % parts);
        Head::new::<S>(shape, head).read(simd, value, values);
        let first_row = head / heads * queries * heads + head % heads;
        vectorised!(simd, move {
            for query in share(queries, parts, part) {
                let row = first_row + query * heads;
                sums.fill(0.0);
                for (point, maps) in (row * points..).step_by(POINTS).zip(groups) {
                    let taps = maps.taps(&locations[point..]);
                    let shares = taps.shares(&padded(&weights[point..]));
                    for i in (0..pitch).step_by(S::LANES) {
                        let mut corners = [simd.splat(0.0); 4];
                        #[allow(clippy::needless_range_loop, reason = "it is the second index")]
                        for point in 0..maps.points.min(POINTS) {
                            for (corner, sum) in corners.iter_mut().enumerate() {
                                let at = taps.cells[corner][point] as usize * pitch + i;
                                // SAFETY: `values` has `pitch` elements for each cell that a tap can name.
                                let value = unsafe { simd.read(values.as_ptr().add(at)) };
                                *sum = simd.fma(simd.splat(shares[corner][point]), value, *sum);
                            }
                        }
                        let [a, b, c, d] = corners;
                        let sum = simd.add(simd.add(a, b), simd.add(c, d));
                        simd.put(sums, i, simd.add(simd.get(sums, i), sum));
                    }
                }
                // SAFETY: each task has its own queries of its head.
                unsafe { output.write(simd, row * width, &sums[..width]) };
            }
        });
    })
}

pub(super) fn backward<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: DeformableSampleBackward,
) -> Result<()> {
    let SamplingInputs { shape, value, locations, weights } = operation.inputs;
    let &SamplingShape { batch, queries, heads, width, .. } = shape;
    let (locations, weights) = (locations.host::<f32>()?.as_chunks().0, weights.host::<f32>()?);
    let (value, grad_output) = (Floats::new(value)?, Floats::new(operation.grad_output)?);
    let [to_value, to_locations, to_weights] = operation.gradients.map(FloatsMut::new);
    let (to_value, to_locations, to_weights) = (to_value?, to_locations?, to_weights?);
    let (groups, points, first) = (&Maps::all(shape)?, shape.points(), Head::new::<S>(shape, 0));
    let lengths = [first.len(), first.len(), first.pitch];
    workers.run_with(batch * heads, lengths, |head, [values, sums, grad]| {
        let (own, first_row) = (Head::new::<S>(shape, head), head / heads * queries * heads + head % heads);
        own.read(simd, value, values);
        sums.fill(0.0);
        grad.fill(0.0);
        let growing = &mut *sums;
        vectorised!(simd, move {
            for row in (0..queries).map(|query| first_row + query * heads) {
                grad_output.read(simd, row * width, &mut grad[..width]);
                for (point, maps) in (row * points..).step_by(POINTS).zip(groups) {
                    let (taps, weights) = (maps.taps(&locations[point..]), padded(&weights[point..]));
                    let count = maps.points.min(POINTS);
                    // SAFETY: both have as many elements as `grad` for each cell that a tap can name.
                    let products = unsafe { spread(simd, (&taps, &weights, count), grad, values, growing) };
                    let (mut of_weights, mut of_locations) = ([0.0; POINTS], [[0.0; 2]; POINTS]);
                    let Taps { x, y, .. } = &taps;
                    for i in 0..POINTS {
                        let along = |across: &[[f32; POINTS]; 2], down: &[[f32; POINTS]; 2]| {
                            let top = across[0][i] * products[0][i] + across[1][i] * products[1][i];
                            let bottom = across[0][i] * products[2][i] + across[1][i] * products[3][i];
                            down[0][i] * top + down[1][i] * bottom
                        };
                        of_weights[i] = along(&x.shares, &y.shares);
                        of_locations[i] = [weights[i] * along(&x.slopes, &y.shares), weights[i] * along(&x.shares, &y.slopes)];
                    }
                    // SAFETY: each task has the points of its own head.
                    unsafe {
                        to_weights.write(simd, point, &of_weights[..count]);
                        to_locations.write(simd, 2 * point, of_locations[..count].as_flattened());
                    }
                }
            }
        });
        // SAFETY: each task has its own head.
        unsafe { to_value.write_block(simd, own.block, sums, own.pitch) };
    })
}

/// Adds each tap's share of `grad` to `sums`, and returns the product of `grad` with each tap's values.
///
/// # Safety
/// `grad` must be whole vectors, and both `values` and `sums` have as many for each of the taps' cells.
#[inline(always)]
unsafe fn spread<S: Simd>(
    simd: S,
    (taps, weights, count): (&Taps, &[f32; POINTS], usize),
    grad: &[f32],
    values: &[f32],
    sums: &mut [f32],
) -> [[f32; POINTS]; 4] {
    let (shares, mut all) = (taps.shares(weights), [[0.0; POINTS]; 4]);
    for point in 0..count {
        let mut products = [simd.splat(0.0); 4];
        for i in (0..grad.len()).step_by(S::LANES) {
            for (corner, product) in products.iter_mut().enumerate() {
                let at = taps.cells[corner][point] as usize * grad.len() + i;
                // SAFETY: the caller's guarantee.
                unsafe {
                    let (grad, sum) = (simd.read(grad.as_ptr().add(i)), sums.as_mut_ptr().add(at));
                    *product = simd.fma(grad, simd.read(values.as_ptr().add(at)), *product);
                    simd.write(
                        sum,
                        simd.fma(simd.splat(shares[corner][point]), grad, simd.read(sum)),
                    );
                }
            }
        }
        for (all, total) in all.iter_mut().zip(rows::totals(simd, products)) {
            all[point] = total;
        }
    }
    all
}
