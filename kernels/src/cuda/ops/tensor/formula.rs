//! A formula as the steps that `pointwise.cu` interprets.

use std::array::from_fn;

use smallvec::{SmallVec, smallvec};

use crate::ops::{Binary, Term, Unary};

/// In place of a slot: the result of the step before, and the step's own number.
const LAST: u8 = 255;
const EXTRA: u8 = 254;

/// The `Code`, the earlier terms that are read, and `extra` unless that is a third such term.
fn encoded(term: Term) -> (u8, SmallVec<[usize; 3]>, u32) {
    use {Binary::*, Unary::*};
    match term {
        Term::Input(input) => (0, smallvec![], input as u32),
        Term::Number(number) => (1, smallvec![], (number as f32).to_bits()),
        Term::Select(test, a, b) => (2, smallvec![test, a, b], 0),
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
            (code, smallvec![a, b], 0)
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
            (code, smallvec![a], if let Power(power) = function { power.to_bits() } else { 0 })
        }
    }
}

struct Step {
    /// The term that it computes.
    term: usize,
    code: u8,
    /// Earlier terms, or `None` for the number in `extra`.
    reads: SmallVec<[Option<usize>; 3]>,
    extra: u32,
}

/// A binary function's step carries one constant operand in `extra`, which saves that operand's step.
fn steps(terms: &[Term]) -> Vec<Step> {
    let mut steps = Vec::from_iter(terms.iter().enumerate().map(|(term, &own)| {
        let (code, reads, mut extra) = encoded(own);
        let mut has_room = matches!(own, Term::Binary(..));
        let reads = SmallVec::from_iter(reads.into_iter().map(|read| match terms[read] {
            Term::Number(number) if has_room => {
                (extra, has_room) = ((number as f32).to_bits(), false);
                None
            }
            _ => Some(read),
        }));
        Step { term, code, reads, extra }
    }));
    let mut is_read = vec![false; terms.len()];
    steps.iter().flat_map(|step| step.reads.iter().flatten()).for_each(|&at| is_read[at] = true);
    steps.retain(|step| is_read[step.term] || step.term + 1 == terms.len());
    steps
}

/// The steps, and how many slots they use. A slot is free again after its last reader.
pub(super) fn program(terms: &[Term]) -> (Vec<[u32; 2]>, usize) {
    let (steps, mut last_reader) = (steps(terms), vec![0; terms.len()]);
    for (at, step) in steps.iter().enumerate() {
        step.reads.iter().flatten().for_each(|&term| last_reader[term] = at);
    }
    // For each term its slot, and for each slot its last reader.
    let (mut slots, mut held) = (vec![LAST; terms.len()], Vec::new());
    let encode = |(at, step): (usize, &Step)| {
        let [a, b, c] = from_fn(|which| {
            step.reads.get(which).map(|&read| match read {
                None => EXTRA,
                Some(term) if term == steps[at - 1].term => LAST,
                Some(term) => slots[term],
            })
        });
        if last_reader[step.term] > at + 1 {
            let free = held.iter().position(|&until| until <= at).unwrap_or(held.len());
            held.resize(held.len().max(free + 1), 0);
            (held[free], slots[step.term]) = (last_reader[step.term], free as u8);
        }
        let word = [step.code, slots[step.term], a.unwrap_or(LAST), b.unwrap_or(LAST)];
        [u32::from_ne_bytes(word), c.map_or(step.extra, u32::from)]
    };
    let program = steps.iter().enumerate().map(encode).collect();
    (program, held.len())
}
