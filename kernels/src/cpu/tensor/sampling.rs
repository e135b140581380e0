//! A task works on one head of one sample, whose channels are the vector. In the backward pass it
//! owns that head's gradient and adds to it query by query, so it needs no atomics.

use super::floats::{Block, Floats, FloatsMut};
use super::math;
use crate::Result;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{
    DeformableSample, DeformableSampleBackward, SamplingInputs, SamplingLevel, SamplingShape,
};

/// Queries in a task of the forward pass.
const QUERIES: usize = 64;

/// Visits the cells around `[x, y]` that lie on the map: each one's index, and its share with that
/// share's slopes along x and y.
#[inline(always)]
fn for_each_cell(
    (level, first): (SamplingLevel, usize),
    [x, y]: [f32; 2],
    mut visit: impl FnMut(usize, [f32; 3]),
) {
    let (columns, rows) = (level.width as f32, level.height as f32);
    let (x, y) = (x * columns - 0.5, y * rows - 0.5);
    if !(x >= -1.0 && x < columns && y >= -1.0 && y < rows) {
        return;
    }
    let (left, top) = (x.floor(), y.floor());
    let (along_x, along_y) = ([1.0 - (x - left), x - left], [1.0 - (y - top), y - top]);
    for (right, down) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
        let (column, row) =
            ((left as isize + right as isize) as usize, (top as isize + down as isize) as usize);
        if column < level.width && row < level.height {
            let slopes =
                [[-columns, columns][right] * along_y[down], [-rows, rows][down] * along_x[right]];
            visit(
                first + row * level.width + column,
                [along_x[right] * along_y[down], slopes[0], slopes[1]],
            );
        }
    }
}

pub(super) fn forward<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: DeformableSample,
) -> Result<()> {
    let SamplingInputs { shape, value, locations, weights } = operation.inputs;
    let (&SamplingShape { batch, queries, heads, width, .. }, cells) = (shape, shape.cells());
    let (locations, weights) = (locations.host::<f32>()?.as_chunks().0, weights.host::<f32>()?);
    let (value, output) = (Floats::new(value)?, FloatsMut::new(operation.output)?);
    let (maps, blocks) = (shape.maps_of_points(), queries.div_ceil(QUERIES));
    workers.run_with(batch * heads * blocks, [width; 2], |task, [sums, room]| {
        let (sample, head, first) =
            (task / (heads * blocks), task / blocks % heads, task % blocks * QUERIES);
        vectorised!(simd, {
            for query in first..queries.min(first + QUERIES) {
                let row = (sample * queries + query) * heads + head;
                sums.fill(0.0);
                for (point, &map) in (row * maps.len()..).zip(&maps) {
                    for_each_cell(
                        map,
                        locations[point],
                        #[inline(always)]
                        |cell, [share, ..]| {
                            let values = value.view(
                                simd,
                                ((sample * cells + cell) * heads + head) * width,
                                room,
                            );
                            math::add_scaled(sums, weights[point] * share, values);
                        },
                    );
                }
                // SAFETY: each task has its own queries of its head.
                unsafe { output.write(simd, row * width, sums) };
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
    let (&SamplingShape { batch, queries, heads, width, .. }, cells) = (shape, shape.cells());
    let (locations, weights) = (locations.host::<f32>()?.as_chunks().0, weights.host::<f32>()?);
    let (value, grad_output) = (Floats::new(value)?, Floats::new(operation.grad_output)?);
    let [to_value, to_locations, to_weights] = operation.gradients.map(FloatsMut::new);
    let (to_value, to_locations, to_weights) = (to_value?, to_locations?, to_weights?);
    let maps = shape.maps_of_points();
    workers.run_with(batch * heads, [cells * width, width, width], |task, [sums, grad, room]| {
        let (sample, head) = (task / heads, task % heads);
        let start = (sample * cells * heads + head) * width;
        sums.fill(0.0);
        vectorised!(simd, {
            for row in (0..queries).map(|query| (sample * queries + query) * heads + head) {
                grad_output.read(simd, row * width, grad);
                for (point, &map) in (row * maps.len()..).zip(&maps) {
                    let (weight, mut slopes) = (weights[point], [0.0; 3]);
                    for_each_cell(
                        map,
                        locations[point],
                        #[inline(always)]
                        |cell, shares| {
                            let product = math::dot(
                                grad,
                                value.view(simd, start + cell * heads * width, room),
                            );
                            math::add_scaled(&mut slopes, product, &shares);
                            math::add_scaled(&mut sums[cell * width..], weight * shares[0], grad);
                        },
                    );
                    // SAFETY: each task has the points of its own head.
                    unsafe {
                        to_weights.write(simd, point, &slopes[..1]);
                        to_locations.write(
                            simd,
                            2 * point,
                            &[weight * slopes[1], weight * slopes[2]],
                        );
                    }
                }
            }
        });
        let block = Block { start, rows: cells, columns: width, pitch: heads * width };
        // SAFETY: each task has its own head.
        unsafe { to_value.write_block(simd, block, sums, width) };
    })
}
