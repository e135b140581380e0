//! Gathering, scattering and top-k. In a scatter, one task owns a band of one sample's columns and
//! adds in the order of the indices, so it needs no atomics.

use super::floats::{Block, Floats, FloatsMut};
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{Axis, Gather, GatherShape, ScatterAdd, TopK};
use crate::{Result, Span};

/// About the elements that a task handles.
const TASK: usize = 1 << 13;
/// The most columns in a band.
const BAND: usize = 64;

fn checked<'a>(shape: &GatherShape, indices: Span<'a>) -> Result<&'a [f32]> {
    let indices = indices.host::<f32>()?;
    indices.iter().try_for_each(|&index| shape.check_index(index.into()))?;
    Ok(indices)
}

pub(super) fn gather<S: Simd>(simd: S, workers: &Workers, operation: Gather) -> Result<()> {
    let Gather { shape, input, indices, output } = operation;
    let (Axis { outer, len, inner }, indices) = (shape.axis, checked(&shape, indices)?);
    if output.is_empty() {
        return Ok(());
    }
    let (input, output) = (Floats::new(input)?, FloatsMut::new(output)?);
    let (rows, per_task) = (outer * shape.count, TASK.div_ceil(inner));
    workers.run_with(rows.div_ceil(per_task), [per_task * inner], |task, [chosen]| {
        let rows = task * per_task..rows.min((task + 1) * per_task);
        let chosen = &mut chosen[..rows.len() * inner];
        vectorised!(simd, {
            for (row, to) in rows.clone().zip(chosen.chunks_mut(inner)) {
                let first = row / shape.count * len;
                if shape.whole_rows {
                    input.read(simd, (first + indices[row] as usize) * inner, to);
                } else {
                    for (column, (to, &index)) in
                        to.iter_mut().zip(&indices[row * inner..]).enumerate()
                    {
                        *to = input.at((first + index as usize) * inner + column);
                    }
                }
            }
            // SAFETY: each task has its own rows.
            unsafe { output.write(simd, rows.start * inner, chosen) };
        });
    })
}

pub(super) fn scatter_add<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: ScatterAdd,
) -> Result<()> {
    let ScatterAdd { shape, input, indices, output } = operation;
    let (Axis { outer, len, inner }, indices) = (shape.axis, checked(&shape, indices)?);
    if output.is_empty() {
        return Ok(());
    }
    let (input, output) = (Floats::new(input)?, FloatsMut::new(output)?);
    let (bands, band) = (inner.div_ceil(BAND), inner.min(BAND));
    let (units, per_task) = (outer * bands, TASK.div_ceil(len * band));
    workers.run_with(units.div_ceil(per_task), [len * band, band], |task, [sums, room]| {
        for unit in task * per_task..units.min((task + 1) * per_task) {
            let (sample, first) = (unit / bands, unit % bands * BAND);
            let columns = band.min(inner - first);
            sums.fill(0.0);
            vectorised!(simd, {
                for row in sample * shape.count..(sample + 1) * shape.count {
                    let values = input.view(simd, row * inner + first, &mut room[..columns]);
                    if shape.whole_rows {
                        let sums = &mut sums[indices[row] as usize * band..];
                        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                    } else {
                        for (column, value) in values.iter().enumerate() {
                            sums[indices[row * inner + first + column] as usize * band + column] +=
                                value;
                        }
                    }
                }
            });
            let start = sample * len * inner + first;
            let (block, pitch) = match bands {
                1 => (Block { start, rows: 1, columns: len * inner, pitch: 0 }, 0),
                _ => (Block { start, rows: len, columns, pitch: inner }, band),
            };
            // SAFETY: each unit has its own band, and each task its own units.
            unsafe { output.write_block(simd, block, sums, pitch) };
        }
    })
}

pub(super) fn top_k<S: Simd>(_: S, workers: &Workers, operation: TopK) -> Result<()> {
    let TopK { len, count, input, indices, .. } = operation;
    if indices.is_empty() {
        return Ok(());
    }
    let (input, per_task) = (Floats::new(input)?, TASK.div_ceil(len));
    workers.for_each(indices.host::<f32>()?.chunks_mut(per_task * count), |task, indices| {
        let mut keys: Vec<u64> = Vec::with_capacity(len);
        for (row, indices) in (task * per_task..).zip(indices.chunks_mut(count)) {
            keys.clear();
            keys.extend(
                (0..len).map(|i| u64::from(rank(input.at(row * len + i))) << 32 | i as u64),
            );
            keys.select_nth_unstable(count - 1);
            keys[..count].sort_unstable();
            indices.iter_mut().zip(&keys).for_each(|(index, &key)| *index = key as u32 as f32);
        }
    });
    Ok(())
}

/// A number that is the smaller the larger `value` is, and smallest for NaN.
fn rank(value: f32) -> u32 {
    // Adding zero makes the two zeros equal.
    let bits = (value + 0.0).to_bits();
    match bits >> 31 {
        _ if value.is_nan() => 0,
        0 => !bits & (u32::MAX >> 1),
        _ => bits,
    }
}
