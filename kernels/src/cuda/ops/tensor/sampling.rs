use super::{Array, array};
use crate::cuda::Cuda;
use crate::cuda::ops::{BLOCK, grid_for};
use crate::cuda::runtime::{Arguments, Divisor, Module, Pointer, arguments};
use crate::ops::{DeformableSample, DeformableSampleBackward, SamplingInputs, SamplingShape};
use crate::{Error, Result};

/// As in `sampling.cu`.
const MOST_LEVELS: usize = 8;

/// `results` are the output or its gradient, and the gradients of the locations and the weights.
fn fields(
    inputs: SamplingInputs,
    results: [Array; 3],
    grad_value: Pointer,
    lines: usize,
    threads: usize,
) -> Result<Arguments> {
    let shape @ &SamplingShape { batch, queries, heads, width, ref levels } = inputs.shape;
    if levels.len() > MOST_LEVELS {
        let reason = format!("on CUDA at most {MOST_LEVELS} maps are sampled");
        return Err(Error::Invalid { operation: "deformable_sample", reason });
    }
    let (mut cells, mut points) = (0, 0);
    let table: [[usize; 5]; MOST_LEVELS] = std::array::from_fn(|at| {
        let Some(level) = levels.get(at) else { return [0; 5] };
        let row = [level.height, level.width, cells, points, points + level.points];
        (cells, points) = (cells + level.height * level.width, row[4]);
        row
    });
    let divisors = [width, heads, queries, shape.points(), lines].map(Divisor);
    let pointers = arguments![inputs.locations, inputs.weights, grad_value];
    Ok(arguments![
        table,
        array(inputs.value),
        results,
        pointers,
        divisors,
        levels.len(),
        cells,
        threads
    ]
    .reaching(batch * queries * heads)
    .reaching(queries * points))
}

pub(super) fn forward(
    cuda: &Cuda,
    DeformableSample { inputs, output }: DeformableSample,
) -> Result<()> {
    let all = fields(inputs, [array(&output); 3], Pointer::NULL, 1, output.len())?;
    cuda.gpu.launch(Module::Sampling.kernel("sample"), grid_for(output.len()), all)
}

pub(super) fn backward(cuda: &Cuda, op: DeformableSampleBackward) -> Result<()> {
    let DeformableSampleBackward {
        inputs,
        grad_output,
        gradients: [of_value, of_locations, of_weights],
    } = op;
    let (results, points) =
        ([array(grad_output), array(&of_locations), array(&of_weights)], of_weights.len());
    let all = fields(inputs, results, Pointer::NULL, 1, points)?;
    cuda.gpu.launch(Module::Sampling.kernel("sample_point_gradient"), grid_for(points), all)?;

    let SamplingShape { batch, heads, ref levels, .. } = *inputs.shape;
    let tallest = levels.iter().map(|level| level.height).max().unwrap_or(1);
    let owners = batch * heads * tallest;
    cuda.summing_into(of_value, |sums| {
        let grid = [owners.div_ceil(BLOCK / 32), levels.len(), 1];
        cuda.gpu.launch(
            Module::Sampling.kernel("sample_value_gradient"),
            grid,
            fields(inputs, results, sums, tallest, owners)?,
        )
    })
}
