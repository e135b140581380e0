//! The forward pass of a sliding 3x3 window: norm, taps, activation and sums in one loop.

use std::ops::Range;

use super::rows::{
    PADDING, Row, TAPS, Tasks, Upcoming, can_slide, factors, vectors, write_records,
};
use crate::cpu::simd::{Float, Simd};
use crate::cpu::sums::{ChannelSums, add_to_sums};
use crate::cpu::workers::{Shared, Workers};
use crate::ops::{Activation, ConvForward, Dims, Operand};
use crate::{Result, Span};

/// The taps, the input's scale and shift, and the output's.
const RECORD: usize = TAPS + 4;

/// Runs the operation, or returns it if it is not one for this kernel.
pub(in crate::cpu) fn try_run<'a, S: Simd, T: Float>(
    simd: S,
    workers: &Workers,
    operation: ConvForward<'a>,
) -> Result<Option<ConvForward<'a>>> {
    let (input, affine, activation) = match operation.input {
        _ if !can_slide::<S>(&operation.shape) || operation.residual.is_some() => {
            return Ok(Some(operation));
        }
        Operand::Plain(input) => (input, None, Activation::Identity),
        Operand::Normalised { input, affine, activation } => (input, Some(affine), activation),
        Operand::NormGradient { .. } => return Ok(Some(operation)),
    };
    let ConvForward { shape, scale, bias, sums, .. } = operation;
    let (weights, target) = (operation.weights.host()?, shape.output());
    let [affine, scale, bias] = [affine, scale, bias].map(|span| span.map(Span::host).transpose());
    let [by, shift] = factors(affine?, target.c);
    let factors = [by, shift, (scale?, 1.0), (bias?, 0.0)];
    let pass = Pass::<T> {
        source: shape.input,
        target,
        input: input.host()?,
        output: Shared::new(operation.output.host()?),
        bounds: [activation.bounds(), operation.activation.bounds()],
    };
    let tasks = Tasks::new::<S>(workers, &shape, target);
    let sums = sums.map(|to| ChannelSums::new(workers, target, tasks.groups, to)).transpose()?;
    let slide = if shape.window.stride == 1 { Pass::row::<S, 1> } else { Pass::row::<S, 2> };
    workers.run_with(tasks.len(), [RECORD * tasks.blocks.size], |task, [records]| {
        let (group, rows, channels) = tasks.get(task);
        write_records(simd, (weights, &factors), &channels, records);
        // SAFETY: each task has its own pair of a group, with its rows and slot, and a block.
        unsafe {
            let mut slot = sums.as_ref().map(|sums| sums.slot(group, &channels));
            rows.for_each(|row| slide(&pass, simd, (row, &channels), records, &mut slot));
        }
    })?;
    sums.into_iter().for_each(|sums| sums.finish(simd));
    Ok(None)
}

struct Pass<'a, T> {
    source: Dims,
    target: Dims,
    input: &'a [T],
    output: Shared<'a, T>,
    /// Of the input's activation, and of the output's.
    bounds: [(f32, f32); 2],
}

impl<T: Float> Pass<'_, T> {
    /// # Safety
    /// No other task may touch these channels of this row of the output.
    #[allow(clippy::needless_range_loop, reason = "indices keep the window in registers")]
    unsafe fn row<S: Simd, const STRIDE: usize>(
        &self,
        simd: S,
        (row, channels): (usize, &Range<usize>),
        records: &[f32],
        slot: &mut Option<[&mut [f32]; 2]>,
    ) {
        let Self { source, target, bounds: [(floor, ceiling), (low, high)], .. } = *self;
        assert!(channels.end <= source.c && channels.len().is_multiple_of(S::LANES));
        assert!(target.c == source.c && target.w == source.w.div_ceil(STRIDE));
        let y = row % target.h * STRIDE;
        let middle = row / target.h * source.h + y;
        // Each kernel row with its source row. Padding may read any, since its taps are zero.
        let rows = [
            if y > 0 { (0, middle - 1) } else { (PADDING, middle) },
            (1, middle),
            if y + 1 < source.h { (2, middle + 1) } else { (PADDING, middle) },
        ];
        let from = rows.map(|(_, row)| Row::new(self.input, source, row));
        let to = Row::shared(self.output, target, row);
        let next: [_; STRIDE] = std::array::from_fn(|i| from[1].later(source, 2 + i));
        let (pitch, records) = (source.c, records.chunks_exact(RECORD * S::LANES));
        vectorised!(simd, move {
            let zero = simd.splat(0.0);
            for (c, record) in channels.clone().step_by(S::LANES).zip(records) {
                let mut weights = [[zero; 3]; 3];
                for ky in 0..3 {
                    weights[ky] = vectors(simd, record, 3 * rows[ky].0);
                }
                let [by, shift, scale, bias] = vectors(simd, record, TAPS);
                let mut inputs = Upcoming::new::<S>(next, source, channels, c);
                let mut outputs = Upcoming::new::<S>([to.later(target, 1)], target, channels, c);
                let mut sums = [zero; 2];

                macro_rules! column {
                    ($x:expr) => {{
                        inputs.step();
                        let mut column = [zero; 3];
                        for ky in 0..3 {
                            // SAFETY: the assertions cover every vector of a pixel of the row.
                            let value = unsafe { from[ky].load(simd, $x * pitch + c) };
                            let value = simd.fma(by, value, shift);
                            column[ky] = simd.clamp(value, simd.splat(floor), simd.splat(ceiling));
                        }
                        column
                    }};
                }
                macro_rules! pixel {
                    ($x:expr, $window:expr) => {
                        outputs.step();
                        let (window, mut value) = ($window, zero);
                        for t in 0..9 {
                            value = simd.fma(weights[t % 3][t / 3], window[t / 3][t % 3], value);
                        }
                        value = simd.fma(value, scale, bias);
                        value = simd.clamp(value, simd.splat(low), simd.splat(high));
                        // SAFETY: as above, and the caller has the row to itself.
                        unsafe { to.store(simd, $x * pitch + c, value) };
                        sums = [simd.add(sums[0], value), simd.fma(value, value, sums[1])];
                    };
                }

                // The pixels whose window ends within the row, and perhaps one more.
                let whole = if STRIDE == 1 { source.w - 1 } else { source.w / 2 };
                let (mut left, mut here) = ([zero; 3], [zero; 3]);
                if STRIDE == 1 {
                    here = column!(0);
                }
                for x in 0..whole {
                    if STRIDE == 2 {
                        here = column!(2 * x);
                    }
                    let right = column!(STRIDE * x + 1);
                    pixel!(x, [left, here, right]);
                    (left, here) = (if STRIDE == 1 { here } else { right }, right);
                }
                if whole < target.w {
                    if STRIDE == 2 {
                        here = column!(2 * whole);
                    }
                    pixel!(whole, [left, here, [zero; 3]]);
                }
                add_to_sums(simd, slot, c - channels.start, sums);
            }
        });
    }
}
