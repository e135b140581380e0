//! A long axis is cut into parts of a fixed length, whose results are reduced in turn. So the order
//! of a sum depends on the shape alone, and its rounding error grows slowly.

use super::floats::{Floats, FloatsMut};
use super::{math, rows};
use crate::Result;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{Axis, Reduce, Reduction};

/// About the elements that a task reads.
const TASK: usize = 1 << 14;
/// The most columns that are reduced side by side.
const COLUMNS: usize = 1024;

pub(super) fn run<S: Simd>(simd: S, workers: &Workers, operation: Reduce) -> Result<()> {
    let Reduce { axis: Axis { outer, len, inner }, reduction, output, .. } = operation;
    let part = if inner == 1 { 4096 } else { 128 };
    let parts = len.div_ceil(part);
    if output.is_empty() {
        return Ok(());
    } else if parts <= 1 {
        return reduce_parts(simd, workers, Reduce { output, ..operation }, part);
    }
    let mut partial = workers.scratch(outer * parts * inner)?;
    reduce_parts(simd, workers, Reduce { output: (&mut partial[..]).into(), ..operation }, part)?;
    let axis = Axis { outer, len: parts, inner };
    run(simd, workers, Reduce { axis, reduction, input: partial[..].into(), output })
}

/// Reduces each stretch of `part` along the axis to one element.
fn reduce_parts<S: Simd>(simd: S, workers: &Workers, operation: Reduce, part: usize) -> Result<()> {
    match operation.axis.inner {
        1 => reduce_rows(simd, workers, operation, part),
        _ => reduce_columns(simd, workers, operation, part),
    }
}

fn reduce_rows<S: Simd>(simd: S, workers: &Workers, operation: Reduce, part: usize) -> Result<()> {
    let Reduce { axis: Axis { outer, len, .. }, reduction, input, output } = operation;
    let (input, output) = (Floats::new(input)?, FloatsMut::new(output)?);
    let parts = len.div_ceil(part).max(1);
    let (units, per_task) = (outer * parts, TASK.div_ceil(len.clamp(8, part)));
    workers.run_with(units.div_ceil(per_task), [part, per_task], |task, [room, totals]| {
        let unit = task * per_task;
        let totals = &mut totals[..per_task.min(units - unit)];
        let (mut row, mut first) = (unit / parts * len, unit % parts * part);
        vectorised!(simd, move {
            for total in totals.iter_mut() {
                let values = input.view(simd, row + first, &mut room[..part.min(len - first)]);
                *total = match reduction {
                    Reduction::Sum => rows::sum(simd, values),
                    Reduction::Max => rows::largest(simd, values),
                };
                (row, first) = if first + part < len { (row, first + part) } else { (row + len, 0) };
            }
            // SAFETY: each task has its own results.
            unsafe { output.write(simd, unit, totals) };
        });
    })
}

fn reduce_columns<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: Reduce,
    part: usize,
) -> Result<()> {
    let Reduce { axis: Axis { outer, len, inner }, reduction, input, output } = operation;
    let (input, output) = (Floats::new(input)?, FloatsMut::new(output)?);
    let (parts, bands) = (len.div_ceil(part).max(1), inner.div_ceil(COLUMNS));
    let (units, per_task) =
        (outer * parts * bands, TASK.div_ceil(len.clamp(1, part) * inner.min(COLUMNS)));
    workers.run_with(units.div_ceil(per_task), [COLUMNS; 2], |task, [room, totals]| {
        vectorised!(simd, {
            for unit in task * per_task..units.min((task + 1) * per_task) {
                let (stretch, column) = (unit / bands, unit % bands * COLUMNS);
                let first = stretch % parts * part;
                let (start, rows) =
                    ((stretch / parts * len + first) * inner + column, part.min(len - first));
                let totals = &mut totals[..COLUMNS.min(inner - column)];
                totals.fill(if reduction == Reduction::Sum { 0.0 } else { f32::NEG_INFINITY });
                for row in 0..rows {
                    let values = input.view(simd, start + row * inner, &mut room[..totals.len()]);
                    let pairs = totals.iter_mut().zip(values);
                    match reduction {
                        Reduction::Sum => pairs.for_each(|(total, value)| *total += value),
                        Reduction::Max => {
                            pairs.for_each(|(total, &value)| *total = math::max(*total, value))
                        }
                    }
                }
                // SAFETY: each unit has its own results, and each task its own units.
                unsafe { output.write(simd, stretch * inner + column, totals) };
            }
        });
    })
}
