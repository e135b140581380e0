//! A formula as the program that `pointwise.cu` interprets.

use std::array::from_fn;

use super::{Array, array};
use crate::cuda::Cuda;
use crate::cuda::ops::{BLOCK, grid_for};
use crate::cuda::runtime::{Arguments, Divisor, Module, Pointer, arguments};
use crate::ops::{Binary, Elements, Pointwise, Strided, Term, Unary};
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

/// The `Code`, the earlier terms that are read, and `extra` unless that is a third such term.
fn encoded(term: Term) -> (u8, Vec<usize>, u32) {
    use {Binary::*, Unary::*};
    match term {
        Term::Input(input) => (0, Vec::new(), input as u32),
        Term::Number(number) => (1, Vec::new(), (number as f32).to_bits()),
        Term::Select(test, a, b) => (2, vec![test, a, b], 0),
        Term::Binary(function, a, b) => {
            let code = match function {
                Add => 3,
                Sub => 4,
                Mul => 5,
                Div => 6,
                Max => 7,
                Min => 8,
                Less => 9,
                Equal => 10,
            };
            (code, vec![a, b], 0)
        }
        Term::Unary(function, a) => {
            let code = match function {
                Abs => 11,
                Floor => 12,
                Sqrt => 13,
                Exp => 14,
                Log => 15,
                Sin => 16,
                Cos => 17,
                Atan => 18,
                Tanh => 19,
                Sigmoid => 20,
                Softplus => 21,
                Erf => 22,
                Power(_) => 23,
            };
            (code, vec![a, a], if let Power(power) = function { power.to_bits() } else { 0 })
        }
    }
}

/// The steps, and how many slots they use. A slot is free again after its last reader.
fn program(terms: &[Term]) -> (Vec<[u32; 2]>, usize) {
    let terms = Vec::from_iter(terms.iter().copied().map(encoded));
    let last_reader = |term: usize| terms.iter().rposition(|(_, reads, _)| reads.contains(&term));
    // For each term its slot, and for each slot its last reader.
    let (mut slots, mut held) = (Vec::<u8>::new(), Vec::new());
    let step = |(at, (code, reads, extra)): (usize, &(u8, Vec<usize>, u32))| {
        let free = held.iter().position(|&until| until <= Some(at)).unwrap_or(held.len());
        held.resize(held.len().max(free + 1), None);
        held[free] = last_reader(at);
        slots.push(free as u8);
        let [a, b, c] = from_fn(|which| reads.get(which).map(|&term| slots[term]));
        [
            u32::from_ne_bytes([*code, free as u8, a.unwrap_or(0), b.unwrap_or(0)]),
            c.map_or(*extra, u32::from),
        ]
    };
    let steps = terms.iter().enumerate().map(step).collect();
    (steps, held.len())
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
    let is_wide = [sizes[0], run, pitch].iter().all(|len| len.is_multiple_of(4));
    let (width, suffix) = if is_wide && 4 * slots <= ROOM && is_aligned(output, 0, 4) {
        (4, "_x4")
    } else {
        (1, "_x1")
    };

    let inputs: [Arguments; MOST_INPUTS] = from_fn(|input| {
        let stride = |axis: usize| axes.get(axis)?.1.get(input).copied();
        view(op.inputs.get(input), from_fn(|axis| stride(axis).unwrap_or(0)), width)
    });
    let program: [[u32; 2]; MOST_STEPS] = from_fn(|at| steps.get(at).copied().unwrap_or_default());
    let all = arguments![
        inputs,
        program,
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
