//! A task computes one tile of one result, from blocks of both factors that it copies to scratch
//! memory as it goes down the depth.

use super::floats::{Block, Floats, FloatsMut};
use crate::Result;
use crate::cpu::gemm::Product;
use crate::cpu::matrix::Matrix;
use crate::cpu::simd::Simd;
use crate::cpu::walk::Walk;
use crate::cpu::workers::Workers;
use crate::ops::{MatMul, MatMulShape};

const ROWS: usize = 96;
const COLUMNS: usize = 128;
const DEPTH: usize = 128;

/// A row-major matrix in scratch memory and the distance of its rows.
pub(super) type Rows<'a> = (&'a [f32], usize);

/// `result (+)= left * right` for `[rows, depth, columns]`, where `left` may be stored transposed.
/// The rows of `right` and `result` must have room for whole vectors.
pub(super) fn multiply<S: Simd>(
    simd: S,
    [rows, depth, columns]: [usize; 3],
    ((left, left_pitch), is_transposed): (Rows, bool),
    (right, pitch): Rows,
    (result, result_pitch): (&mut [f32], usize),
    accumulate: bool,
) {
    let [row_step, depth_step] = if is_transposed { [1, left_pitch] } else { [left_pitch, 1] };
    let (depth, result_rows) = (Walk::even(depth, depth_step), Walk::even(rows, result_pitch));
    let rows = Walk::even(rows, row_step);
    Product { left, rows, depth, right, pitch, columns, result, result_rows, accumulate }
        .run(simd, None);
}

pub(super) fn run<S: Simd>(simd: S, workers: &Workers, operation: MatMul) -> Result<()> {
    let MatMulShape { batch, rows, depth, columns, transposed } = operation.shape;
    let (left, right) = (Floats::new(operation.left)?, Floats::new(operation.right)?);
    let output = FloatsMut::new(operation.output)?;
    let (down, across) = (rows.div_ceil(ROWS), columns.div_ceil(COLUMNS));
    // The block at `[top, side]` of the matrix `index`, which has `size` unless it is transposed.
    let block =
        |index: usize, size: [usize; 2], at: [usize; 2], part: [usize; 2], is_transposed| {
            let [a, b] = if is_transposed { [1, 0] } else { [0, 1] };
            let start = (index * size[a] + at[a]) * size[b] + at[b];
            Block { start, rows: part[a], columns: part[b], pitch: size[b] }
        };
    let lengths = [ROWS * DEPTH, DEPTH * COLUMNS, DEPTH * COLUMNS, ROWS * COLUMNS];
    workers.run_with(batch * down * across, lengths, |task, [a, b, turned, result]| {
        let (index, top, side) =
            (task / (down * across), task / across % down * ROWS, task % across * COLUMNS);
        let (m, n) = (ROWS.min(rows - top), COLUMNS.min(columns - side));
        if depth == 0 {
            result.fill(0.0);
        }
        for first in (0..depth).step_by(DEPTH) {
            let k = DEPTH.min(depth - first);
            let of_left = block(index, [rows, depth], [top, first], [m, k], transposed[0]);
            left.read_block(simd, of_left, a, of_left.columns);
            let of_right = block(index, [depth, columns], [first, side], [k, n], transposed[1]);
            if transposed[1] {
                right.read_block(simd, of_right, turned, k);
                Matrix { values: turned, rows: n, columns: k, pitch: k }
                    .transpose(simd, b, COLUMNS, COLUMNS);
            } else {
                right.read_block(simd, of_right, b, COLUMNS);
            }
            let left = ((&*a, of_left.columns), transposed[0]);
            multiply(simd, [m, k, n], left, (b, COLUMNS), (result, COLUMNS), first > 0);
        }
        let tile = block(index, [rows, columns], [top, side], [m, n], false);
        // SAFETY: each task has its own tile.
        unsafe { output.write_block(simd, tile, result, COLUMNS) };
    })
}
