//! The launch of a formula on strided views.

use std::array::from_fn;

use super::formula::program;
use super::{Array, array};
use crate::cuda::Cuda;
use crate::cuda::ops::{BLOCK, grid_for};
use crate::cuda::runtime::{Arguments, Divisor, Module, Pointer, arguments};
use crate::ops::{Elements, Pointwise, Strided};
use crate::{Error, Result};

const MOST_AXES: usize = 6;
const MOST_INPUTS: usize = 24;
const MOST_STEPS: usize = 64;
/// The floats of shared memory that each thread has.
const ROOM: usize = 48;

/// An axis's size, and each input's stride along it.
type Axis = (usize, Vec<usize>);

/// The innermost first, with those merged that every input passes through evenly.
fn merged_axes(op: &Pointwise) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for (axis, &size) in op.shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
        let strides = Vec::from_iter(op.inputs.iter().map(|input| input.strides[axis]));
        match axes.last_mut() {
            Some((inner, steps))
                if steps.iter().zip(&strides).all(|(step, stride)| step * *inner == *stride) =>
            {
                *inner *= size
            }
            _ => axes.push((size, strides)),
        }
    }
    axes
}

/// Whether `width` elements from `offset` on can be moved with one instruction.
fn is_aligned(array: Array, offset: usize, width: usize) -> bool {
    let size = if array.is_bf16 { 2 } else { 4 };
    (array.pointer.0 + offset * size).is_multiple_of(width * size)
}

fn view(input: Option<&Strided>, strides: [usize; MOST_AXES], width: usize) -> Arguments {
    let offset = input.map_or(0, |input| input.offset);
    let (array, per_sample, stream, reach) = match input.map(|input| input.elements) {
        None => Default::default(),
        Some(Elements::Stored(values)) => (array(values), 0, 0, values.len()),
        Some(Elements::Uniform { keys, stream, per_sample }) => (
            Array { pointer: Pointer::from(&keys), is_bf16: false },
            per_sample,
            stream,
            keys.len() / 2 * per_sample,
        ),
    };
    let is_even = strides[0] == 1 && strides[1..].iter().all(|stride| stride.is_multiple_of(width));
    let is_packed = per_sample == 0 && is_even && is_aligned(array, offset, width);
    arguments![array, offset, strides, is_packed, Divisor(per_sample), stream].reaching(reach)
}

pub(super) fn launch(cuda: &Cuda, op: Pointwise) -> Result<()> {
    let (axes, (steps, slots), count) =
        (merged_axes(&op), program(op.terms), op.shape.iter().product::<usize>());
    if axes.len() > MOST_AXES
        || op.inputs.len() > MOST_INPUTS
        || steps.len() > MOST_STEPS
        || slots > ROOM
    {
        let reason = format!(
            "on CUDA a formula has at most {MOST_INPUTS} inputs, {MOST_STEPS} terms and {MOST_AXES} axes that do not merge"
        );
        return Err(Error::Invalid { operation: "pointwise", reason });
    }
    let (output, [run, pitch]) = (array(&op.output), op.run_and_pitch());
    let sizes: [usize; MOST_AXES] = from_fn(|axis| axes.get(axis).map_or(1, |axis| axis.0));
    let fits = |&(width, _): &(usize, &str)| {
        [sizes[0], run, pitch].iter().all(|len| len.is_multiple_of(width))
            && width * slots <= ROOM
            && is_aligned(output, 0, width)
    };
    // A thread writes 16 bytes at most.
    let mut widths = [(8, "_x8"), (4, "_x4")].into_iter().skip(usize::from(!output.is_bf16));
    let (width, suffix) = widths.find(fits).unwrap_or((1, "_x1"));

    let inputs = (0..op.inputs.len().max(1)).map(|input| {
        let stride = |axis: usize| axes.get(axis)?.1.get(input).copied();
        view(op.inputs.get(input), from_fn(|axis| stride(axis).unwrap_or(0)), width)
    });
    let all = arguments![
        Arguments::array(MOST_INPUTS, inputs),
        Arguments::array(MOST_STEPS, steps.iter().copied()),
        sizes.map(Divisor),
        output,
        Divisor(run),
        pitch,
        axes.len(),
        steps.len(),
        count
    ];
    let kernel = Module::Pointwise
        .kernel("pointwise")
        .variant(suffix)
        .with_shared(4 * slots * width * BLOCK);
    cuda.gpu.launch(kernel, grid_for(count / width), all)
}
