//! Interprets a formula on blocks of elements: each term fills one row of scratch memory, which
//! stays in the first-level cache, so only the inputs and the result touch main memory.

use super::floats::{Floats, FloatsMut};
use super::math::{self, select};
use crate::Result;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{Binary, Elements, Pointwise, Strided, Term, Unary, uniform};

/// Elements in a row of scratch memory, and in a task.
const BLOCK: usize = 512;
const TASK: usize = 32 * BLOCK;

#[derive(Clone, Copy)]
enum Source<'a> {
    Stored(Floats<'a>),
    Uniform { keys: &'a [[u32; 2]], stream: u32, per_sample: usize },
}

struct Reader<'a> {
    source: Source<'a>,
    offset: usize,
    /// Each axis's size and stride, the innermost first, with neighbours merged where they can be.
    axes: Vec<(usize, usize)>,
}

impl<'a> Reader<'a> {
    fn new(view: &Strided<'a>, shape: &[usize]) -> Result<Self> {
        let mut axes: Vec<(usize, usize)> = Vec::new();
        for (&len, &stride) in shape.iter().zip(view.strides).rev().filter(|(len, _)| **len != 1) {
            match axes.last_mut() {
                Some((inner, step)) if *inner * *step == stride => *inner *= len,
                _ => axes.push((len, stride)),
            }
        }
        // Two axes are walked without a division.
        axes.resize(axes.len().max(2), (1, 0));
        let source = match view.elements {
            Elements::Stored(values) => Source::Stored(Floats::new(values)?),
            Elements::Uniform { keys, stream, per_sample } => {
                Source::Uniform { keys: keys.host::<u32>()?.as_chunks().0, stream, per_sample }
            }
        };
        Ok(Self { source, offset: view.offset, axes })
    }

    /// Fills `to` with the view's elements from `position` on.
    fn read<S: Simd>(&self, simd: S, mut position: usize, mut to: &mut [f32]) {
        let ((columns, stride), (rows, pitch)) = (self.axes[0], self.axes[1]);
        vectorised!(simd, {
            while !to.is_empty() {
                let (mut rest, mut plane) = (position / (columns * rows), self.offset);
                for &(len, stride) in &self.axes[2..] {
                    (rest, plane) = (rest / len, plane + rest % len * stride);
                }
                let (mut row, mut column) = (position / columns % rows, position % columns);
                while row < rows && !to.is_empty() {
                    let len = to.len().min(columns - column);
                    let (run, tail) = std::mem::take(&mut to).split_at_mut(len);
                    self.read_run(simd, (plane + row * pitch + column * stride, stride), run);
                    (to, position, row, column) = (tail, position + len, row + 1, 0);
                }
            }
        });
    }

    #[inline(always)]
    fn read_run<S: Simd>(&self, simd: S, (mut start, stride): (usize, usize), mut to: &mut [f32]) {
        match (self.source, stride) {
            (Source::Stored(values), 0) => to.fill(values.at(start)),
            (Source::Stored(values), 1) => values.read(simd, start, to),
            (Source::Stored(values), _) => {
                for (i, to) in to.iter_mut().enumerate() {
                    *to = values.at(start + i * stride);
                }
            }
            (Source::Uniform { keys, stream, per_sample }, _) => {
                while !to.is_empty() {
                    let (key, first) = (keys[start / per_sample], start % per_sample);
                    let len = to.len().min((per_sample - first).div_ceil(stride.max(1)));
                    let (run, tail) = std::mem::take(&mut to).split_at_mut(len);
                    let mut index = first as u32;
                    for to in run {
                        *to = uniform(key, stream, index);
                        index = index.wrapping_add(stride as u32);
                    }
                    (to, start) = (tail, start + len * stride);
                }
            }
        }
    }
}

pub(super) fn run<S: Simd>(simd: S, workers: &Workers, operation: Pointwise) -> Result<()> {
    let (Pointwise { shape, inputs, terms, .. }, [run, pitch]) =
        (&operation, operation.run_and_pitch());
    let (terms, elements) = (*terms, shape.iter().product::<usize>());
    if elements == 0 {
        return Ok(());
    }
    let readers = inputs.iter().map(|view| Reader::new(view, shape)).collect::<Result<Vec<_>>>()?;
    let output = FloatsMut::new(operation.output)?;
    workers.run_with(elements.div_ceil(TASK), [terms.len() * BLOCK], |task, [rows]| {
        for start in (task * TASK..elements.min((task + 1) * TASK)).step_by(BLOCK) {
            let len = BLOCK.min(elements - start);
            for (index, &term) in terms.iter().enumerate() {
                let (earlier, rest) = rows.split_at_mut(index * BLOCK);
                let (row, to) = (|term: usize| &earlier[term * BLOCK..][..len], &mut rest[..len]);
                match term {
                    Term::Input(input) => readers[input].read(simd, start, to),
                    Term::Number(number) if start == task * TASK => to.fill(number as f32),
                    Term::Number(_) => {}
                    Term::Unary(function, a) => unary(simd, function, row(a), to),
                    Term::Binary(function, a, b) => binary(simd, function, (row(a), row(b)), to),
                    Term::Select(test, a, b) => choose(simd, row(test), (row(a), row(b)), to),
                }
            }
            let mut result = &rows[(terms.len() - 1) * BLOCK..][..len];
            let (mut row, mut column) = (start / run, start % run);
            vectorised!(simd, {
                while !result.is_empty() {
                    let (part, tail) = result.split_at(result.len().min(run - column));
                    // SAFETY: each task has its own elements, and runs do not overlap.
                    unsafe { output.write(simd, row * pitch + column, part) };
                    (result, row, column) = (tail, row + 1, 0);
                }
            });
        }
    })
}

fn unary<S: Simd>(simd: S, function: Unary, from: &[f32], to: &mut [f32]) {
    macro_rules! each {
        (|$x:ident| $value:expr) => {
            vectorised!(simd, move {
                for (to, &$x) in to.iter_mut().zip(from) {
                    *to = $value;
                }
            })
        };
    }
    match function {
        Unary::Abs => each!(|x| x.abs()),
        Unary::Floor => each!(|x| x.floor()),
        Unary::Sqrt => each!(|x| x.sqrt()),
        Unary::Exp => each!(|x| math::exp(x)),
        Unary::Log => each!(|x| math::log(x)),
        Unary::Sin => each!(|x| math::sine(x, 0)),
        Unary::Cos => each!(|x| math::sine(x, 1)),
        Unary::Atan => each!(|x| math::atan(x)),
        Unary::Tanh => each!(|x| math::tanh(x)),
        Unary::Sigmoid => each!(|x| math::sigmoid(x)),
        Unary::Softplus => each!(|x| math::softplus(x)),
        Unary::Erf => each!(|x| math::erf(x)),
        Unary::Power(power) => each!(|x| math::exp(power * math::log(x))),
    }
}

fn binary<S: Simd>(simd: S, function: Binary, (left, right): (&[f32], &[f32]), to: &mut [f32]) {
    macro_rules! each {
        (|$a:ident, $b:ident| $value:expr) => {
            vectorised!(simd, move {
                for ((to, &$a), &$b) in to.iter_mut().zip(left).zip(right) {
                    *to = $value;
                }
            })
        };
    }
    match function {
        Binary::Add => each!(|a, b| a + b),
        Binary::Sub => each!(|a, b| a - b),
        Binary::Mul => each!(|a, b| a * b),
        Binary::Div => each!(|a, b| a / b),
        Binary::Max => each!(|a, b| math::max(a, b)),
        Binary::Min => each!(|a, b| math::min(a, b)),
        Binary::Less => each!(|a, b| select(a < b, 1.0, 0.0)),
        Binary::Equal => each!(|a, b| select(a == b, 1.0, 0.0)),
    }
}

fn choose<S: Simd>(simd: S, tests: &[f32], (left, right): (&[f32], &[f32]), to: &mut [f32]) {
    vectorised!(simd, move {
        for (((to, &test), &a), &b) in to.iter_mut().zip(tests).zip(left).zip(right) {
            *to = select(test != 0.0, a, b);
        }
    });
}
