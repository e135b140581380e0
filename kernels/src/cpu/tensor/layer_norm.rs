//! A task takes a fixed number of rows, one at a time. Its part of the parameters' gradients is
//! added to the other tasks' in order.

use super::floats::{Floats, FloatsMut};
use super::reduce;
use super::rows::{dot, sum};
use crate::Result;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{Axis, LayerNorm, LayerNormBackward, Reduce, Reduction};

/// Rows in a task.
const ROWS: usize = 32;

/// Takes the row to mean 0 and variance 1, and returns the factor that it applied.
#[inline(always)]
fn standardise<S: Simd>(simd: S, row: &mut [f32], eps: f32) -> f32 {
    let mean = sum(simd, row) / row.len() as f32;
    row.iter_mut().for_each(|x| *x -= mean);
    let factor = (dot(simd, row, row) / row.len() as f32 + eps).sqrt().recip();
    row.iter_mut().for_each(|x| *x *= factor);
    factor
}

pub(super) fn forward<S: Simd>(simd: S, workers: &Workers, operation: LayerNorm) -> Result<()> {
    let (gamma, beta) = (operation.gamma.host::<f32>()?, operation.beta.host::<f32>()?);
    let (width, rows) = (gamma.len(), operation.input.len() / gamma.len());
    let (input, output) = (Floats::new(operation.input)?, FloatsMut::new(operation.output)?);
    workers.run_with(rows.div_ceil(ROWS), [width], |task, [x]| {
        vectorised!(simd, {
            for row in task * ROWS..rows.min((task + 1) * ROWS) {
                input.read(simd, row * width, x);
                standardise(simd, x, operation.eps);
                for ((x, gamma), beta) in x.iter_mut().zip(gamma).zip(beta) {
                    *x = *x * gamma + beta;
                }
                // SAFETY: each task has its own rows.
                unsafe { output.write(simd, row * width, x) };
            }
        });
    })
}

pub(super) fn backward<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: LayerNormBackward,
) -> Result<()> {
    let LayerNormBackward { input, gamma, eps, grad_output, grad_input, grad_affine } = operation;
    let (width, rows, gamma) = (gamma.len(), input.len() / gamma.len(), gamma.host::<f32>()?);
    let (input, grad_output) = (Floats::new(input)?, Floats::new(grad_output)?);
    let (grad_input, tasks) = (FloatsMut::new(grad_input)?, rows.div_ceil(ROWS));
    let partial = workers.scratch(tasks * 2 * width)?;
    let parts = partial.shared();
    workers.run_with(tasks, [width; 2], |task, [x, grad]| {
        // SAFETY: each task has its own part.
        let part = unsafe { parts.part(task * 2 * width..(task + 1) * 2 * width) };
        part.fill(0.0);
        let (grad_gamma, grad_beta) = part.split_at_mut(width);
        vectorised!(simd, {
            for row in task * ROWS..rows.min((task + 1) * ROWS) {
                input.read(simd, row * width, x);
                grad_output.read(simd, row * width, grad);
                let factor = standardise(simd, x, eps);
                for ((sum, grad), x) in grad_gamma.iter_mut().zip(&*grad).zip(&*x) {
                    *sum += grad * x;
                }
                grad_beta.iter_mut().zip(&*grad).for_each(|(sum, grad)| *sum += grad);
                grad.iter_mut().zip(gamma).for_each(|(grad, gamma)| *grad *= gamma);
                let (mean, along) =
                    (sum(simd, grad) / width as f32, dot(simd, grad, x) / width as f32);
                grad.iter_mut()
                    .zip(&*x)
                    .for_each(|(grad, x)| *grad = factor * (*grad - mean - x * along));
                // SAFETY: each task has its own rows.
                unsafe { grad_input.write(simd, row * width, grad) };
            }
        });
    })?;
    let (axis, input) = (Axis { outer: 1, len: tasks, inner: 2 * width }, partial[..].into());
    reduce::run(
        simd,
        workers,
        Reduce { axis, reduction: Reduction::Sum, input, output: grad_affine },
    )
}
