//! Interprets a formula on blocks of elements: each term fills one row of scratch memory, which
//! stays in the first-level cache, so only the inputs and the result touch main memory.

use super::floats::FloatsMut;
use super::math::{self, select};
use super::view::{BLOCK, Reader, fetch_next_block};
use crate::Result;
use crate::cpu::simd::Simd;
use crate::cpu::workers::Workers;
use crate::ops::{Binary, Pointwise, Term, Unary};

/// Elements in a task.
const TASK: usize = 32 * BLOCK;

pub(super) fn run<S: Simd>(simd: S, workers: &Workers, operation: Pointwise) -> Result<()> {
    let (Pointwise { shape, inputs, terms, .. }, [run, pitch]) =
        (&operation, operation.run_and_pitch());
    let (terms, elements) = (*terms, shape.iter().product::<usize>());
    if elements == 0 {
        return Ok(());
    }
    let readers = inputs.iter().map(|view| Reader::new(simd, view, shape));
    let readers = readers.collect::<Result<Vec<_>>>()?;
    let output = FloatsMut::new(operation.output)?;
    workers.run_with(elements.div_ceil(TASK), [terms.len() * BLOCK], |task, [scratch]| {
        let mut rows: Vec<&[f32]> = Vec::with_capacity(terms.len());
        for start in (task * TASK..elements.min((task + 1) * TASK)).step_by(BLOCK) {
            let (len, mut row, mut column) =
                (BLOCK.min(elements - start), start / run, start % run);
            let mut done = emptied(rows);
            let mut is_written = false;
            for (&term, room) in terms.iter().zip(scratch.chunks_exact_mut(BLOCK)) {
                if let Term::Input(input) = term
                    && let Some(values) = readers[input].lend(start, len)
                {
                    done.push(values);
                    continue;
                }
                let is_last = done.len() + 1 == terms.len();
                let place = if is_last && column + len <= run {
                    // SAFETY: each task has its own elements, and runs do not overlap.
                    unsafe { output.lend(row * pitch + column, len) }
                } else {
                    None
                };
                is_written = place.as_deref().inspect(|place| fetch_next_block(place)).is_some();
                let to = place.unwrap_or(&mut room[..len]);
                match term {
                    Term::Input(input) => readers[input].read(simd, start, to),
                    Term::Number(number) if start == task * TASK || is_last => {
                        to.fill(number as f32)
                    }
                    Term::Number(_) => {}
                    Term::Unary(function, a) => unary(simd, function, done[a], to),
                    Term::Binary(function, a, b) => binary(simd, function, (done[a], done[b]), to),
                    Term::Select(test, a, b) => choose(simd, done[test], (done[a], done[b]), to),
                }
                done.push(to);
            }
            let mut result = if is_written { &[] } else { done[terms.len() - 1] };
            vectorised!(simd, move {
                while !result.is_empty() {
                    let (part, tail) = result.split_at(result.len().min(run - column));
                    // SAFETY: as above, and the block's place in the output was lent to no row.
                    unsafe { output.write(simd, row * pitch + column, part) };
                    (result, row, column) = (tail, row + 1, 0);
                }
            });
            rows = emptied(done);
        }
    })
}

/// The list's memory, for references of another lifetime.
fn emptied<'a>(mut rows: Vec<&[f32]>) -> Vec<&'a [f32]> {
    rows.clear();
    rows.into_iter().map(|_| &[][..]).collect()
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
