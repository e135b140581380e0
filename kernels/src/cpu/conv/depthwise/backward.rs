//! The backward pass of a sliding 3x3 window. It runs along the input's rows and computes both
//! gradients at once, because a pixel meets the same output gradients in both.

use std::ops::Range;

use super::rows::{
    PADDING, Row, TAPS, Tasks, Upcoming, can_slide, factors, vectors, write_records,
};
use crate::cpu::matrix::Matrix;
use crate::cpu::simd::{Float, Simd};
use crate::cpu::sums::{ChannelSums, WeightSums, add_to_sums};
use crate::cpu::workers::{Shared, Workers};
use crate::ops::{Activation, ConvBackward, Dims, InputGradient, Operand};
use crate::{Result, Span, SpanMut};

/// The taps, the three slopes of the output's norm, and the scale, shift and mean of the input's.
const RECORD: usize = TAPS + 6;

/// The input with its affine and activation, if its gradient is new and gated by that same norm.
fn gated_input<'a>(
    input: Operand<'a>,
    to: &InputGradient,
) -> Option<(Span<'a>, Option<Span<'a>>, Activation)> {
    match (input, &to.activation_backward) {
        _ if to.accumulate => None,
        (Operand::Plain(input), None) => Some((input, None, Activation::Identity)),
        (Operand::Normalised { input, affine, activation }, Some(step)) => {
            let same = input.address() == step.input.address()
                && affine.address() == step.affine.address()
                && activation == step.activation;
            (same && step.output.is_none()).then_some((input, Some(affine), activation))
        }
        _ => None,
    }
}

/// Runs the operation, or returns it if it is not one for this kernel.
pub(in crate::cpu) fn try_run<'a, S: Simd, T: Float>(
    simd: S,
    workers: &Workers,
    mut operation: ConvBackward<'a>,
) -> Result<Option<ConvBackward<'a>>> {
    let ConvBackward { shape, input, accumulate, .. } = operation;
    let (grads, slopes) = match operation.grad_output {
        _ if !can_slide::<S>(&shape) => return Ok(Some(operation)),
        Operand::Plain(grad) => ([grad; 2], None),
        Operand::NormGradient { grad, input, slopes } => ([grad, input], Some(slopes)),
        Operand::Normalised { .. } => return Ok(Some(operation)),
    };
    let input = operation.grad_input.as_ref().and_then(|to| gated_input(input, to));
    let Some(((input, affine, activation), to)) =
        input.zip(operation.grad_input.take_if(|_| input.is_some()))
    else {
        return Ok(Some(operation));
    };
    let (weights, target) = (operation.weights.host()?, shape.input);
    let [slopes, affine] = [slopes, affine].map(|span| span.map(Span::host).transpose());
    let factors = [factors::<3>(slopes?, target.c), factors(affine?, target.c)];
    let pass = Pass::<T> {
        source: shape.output(),
        target,
        grads: [grads[0].host()?, grads[1].host()?],
        input: input.host()?,
        output: Shared::new(to.values.host()?),
        bounds: activation.bounds(),
    };
    let tasks = Tasks::new::<S>(workers, &shape, target);
    let sums = to.activation_backward.map(|step| step.sums);
    let sums = sums.map(|to| ChannelSums::new(workers, target, tasks.groups, to));
    let total = operation.grad_weights.map(SpanMut::host).transpose()?;
    let total = total.map(|to| WeightSums::new(workers, to, tasks.groups, accumulate));
    let (sums, total) = (sums.transpose()?, total.transpose()?);
    let slide = if shape.window.stride == 1 { Pass::row::<S, 1, 3> } else { Pass::row::<S, 2, 2> };
    let lengths = [RECORD, TAPS].map(|vectors| vectors * tasks.blocks.size);
    workers.run_with(tasks.len(), lengths, |task, [records, grad_taps]| {
        let (group, rows, channels) = tasks.get(task);
        write_records(simd, (weights, factors.as_flattened()), &channels, records);
        grad_taps.fill(0.0);
        // SAFETY: each task has its own pair of a group, with its rows and slot, and a block.
        unsafe {
            let mut slot = sums.as_ref().map(|sums| sums.slot(group, &channels));
            rows.for_each(|row| {
                slide(&pass, simd, (row, &channels), (records, grad_taps), &mut slot)
            });
        }
        let Some(total) = &total else { return };
        // SAFETY: as above; the group also has its own copy.
        let to = unsafe { total.group(group).part(channels.start * 9..channels.end * 9) };
        for (to, values) in to.chunks_mut(9 * S::LANES).zip(grad_taps.chunks(TAPS * S::LANES)) {
            Matrix { values, rows: 9, columns: S::LANES, pitch: S::LANES }
                .transpose(simd, to, 9, 9);
        }
    })?;
    sums.into_iter().for_each(|sums| sums.finish(simd));
    total.into_iter().for_each(|total| total.finish(simd, workers));
    Ok(None)
}

struct Pass<'a, T> {
    source: Dims,
    target: Dims,
    /// The two maps that the slopes make the output's gradient of.
    grads: [&'a [T]; 2],
    input: &'a [T],
    output: Shared<'a, T>,
    bounds: (f32, f32),
}

impl<T: Float> Pass<'_, T> {
    /// An input row lies under at most `ROWS` output rows. `grad_taps` has records of taps alone.
    ///
    /// # Safety
    /// No other task may touch these channels of this row of the input's gradient.
    #[allow(clippy::needless_range_loop, reason = "indices keep the window in registers")]
    unsafe fn row<S: Simd, const STRIDE: usize, const ROWS: usize>(
        &self,
        simd: S,
        (row, channels): (usize, &Range<usize>),
        (records, grad_taps): (&[f32], &mut [f32]),
        slot: &mut Option<[&mut [f32]; 2]>,
    ) {
        let Self { source, target, bounds: (low, high), .. } = *self;
        assert!(channels.end <= source.c && channels.len().is_multiple_of(S::LANES));
        assert!(target.c == source.c && source.w == target.w.div_ceil(STRIDE));
        let (y, top) = (row % target.h, row / target.h * source.h);
        // Each kernel row with its source row. Padding may read any, since its taps are zero.
        let rows: [_; ROWS] = std::array::from_fn(|i| {
            let ky = (y + 1) % STRIDE + i * STRIDE;
            let above = (y + 1).checked_sub(ky).map(|offset| offset / STRIDE);
            let above = above.filter(|&above| ky < 3 && above < source.h);
            above.map_or((PADDING, top + y / STRIDE), |above| (ky, top + above))
        });
        let from = rows.map(|(_, row)| self.grads.map(|maps| Row::new(maps, source, row)));
        let (input, to) =
            (Row::new(self.input, target, row), Row::shared(self.output, target, row));
        let ahead = top + (y + 1) / STRIDE + 1 - rows[0].1;
        let next = [
            from[0].map(|row| row.later(source, ahead)),
            [input, to].map(|row| row.later(target, 1)),
        ];
        let (pitch, records) = (source.c, records.chunks_exact(RECORD * S::LANES));
        let records = records.zip(grad_taps.chunks_exact_mut(TAPS * S::LANES));
        vectorised!(simd, move {
            let (zero, low, high) = (simd.splat(0.0), simd.splat(low), simd.splat(high));
            for (c, (record, grad_taps)) in channels.clone().step_by(S::LANES).zip(records) {
                let (mut weights, mut products) = ([[zero; 3]; ROWS], [[zero; 3]; ROWS]);
                for i in 0..ROWS {
                    weights[i] = vectors(simd, record, 3 * rows[i].0);
                    products[i] = vectors(simd, grad_taps, 3 * rows[i].0);
                }
                let [by_grad, by_output, constant, by, shift, mean] = vectors(simd, record, TAPS);
                let mut grads = Upcoming::new::<S>(next[0], source, channels, c);
                let mut pixels = Upcoming::new::<S>(next[1], target, channels, c);
                let mut sums = [zero; 2];

                macro_rules! column {
                    ($x:expr) => {{
                        grads.step();
                        let (mut column, at) = ([zero; ROWS], $x * pitch + c);
                        for i in 0..ROWS {
                            let [g, y] = from[i];
                            // SAFETY: the assertions cover every vector of a pixel of the row.
                            let [g, y] = unsafe { [g.load(simd, at), y.load(simd, at)] };
                            column[i] = simd.fma(by_grad, g, simd.fma(by_output, y, constant));
                        }
                        column
                    }};
                }
                // A pixel, from the column of gradients that each of its kernel columns meets.
                macro_rules! pixel {
                    ($x:expr; $($kx:literal => $column:expr),+) => {
                        pixels.step();
                        // SAFETY: as above.
                        let bare = unsafe { input.load(simd, $x * pitch + c) };
                        let value = simd.clamp(simd.fma(by, bare, shift), low, high);
                        let mut result = zero;
                        $(for i in 0..ROWS {
                            result = simd.fma(weights[i][$kx], $column[i], result);
                            products[i][$kx] = simd.fma(value, $column[i], products[i][$kx]);
                        })+
                        result = simd.gate(value, low, high, result);
                        // SAFETY: as above, and the caller has the row to itself.
                        unsafe { to.store(simd, $x * pitch + c, result) };
                        let centred = simd.sub(bare, mean);
                        sums = [simd.add(sums[0], result), simd.fma(result, centred, sums[1])];
                    };
                }

                let (mut left, mut here, last) = ([zero; ROWS], column!(0), source.w - 1);
                for x in 0..last {
                    let right = column!(x + 1);
                    if STRIDE == 1 {
                        pixel!(x; 2 => left, 1 => here, 0 => right);
                    } else {
                        pixel!(2 * x; 1 => here);
                        pixel!(2 * x + 1; 2 => here, 0 => right);
                    }
                    (left, here) = (here, right);
                }
                if STRIDE == 1 {
                    pixel!(last; 2 => left, 1 => here);
                } else {
                    pixel!(2 * last; 1 => here);
                    if 2 * last + 1 < target.w {
                        pixel!(2 * last + 1; 2 => here);
                    }
                }

                for i in 0..ROWS {
                    for kx in 0..3 {
                        simd.put(grad_taps, (3 * rows[i].0 + kx) * S::LANES, products[i][kx]);
                    }
                }
                add_to_sums(simd, slot, c - channels.start, sums);
            }
        });
    }
}
