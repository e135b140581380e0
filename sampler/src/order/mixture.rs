//! Several data sets interleaved by ratio.
//!
//! Turns are dealt like the pixels of a line: of the first `t` turns, a data set with share `s`
//! takes `floor(t * s + phase)` and passes the rest on to those after it. So the number of turns
//! that each has had, and with it the place in its own endless shuffle, follows from `t` alone.

use std::ops::Range;

use super::shuffle::Shuffle;
use super::weighted;
use crate::{Error, Key};

const SHARE_BITS: u32 = 40;

#[derive(Debug)]
pub(super) struct Mixture {
    members: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    samples: Range<usize>,
    /// Of the turns that reach this member, in units of 2^-SHARE_BITS.
    share: u128,
    phase: u128,
    key: Key,
}

impl Mixture {
    pub(super) fn new(parts: &[(Range<usize>, f64)], key: Key) -> Result<Self, Error> {
        weighted::check(parts.iter().map(|part| part.1))?;
        let one = (1u64 << SHARE_BITS) as f64;
        let mut members = Vec::new();
        let mut rest = 0.0;
        for (index, (samples, ratio)) in parts.iter().enumerate().rev() {
            if *ratio == 0.0 {
                continue;
            }
            if samples.is_empty() {
                return Err(Error::EmptyPart { index });
            }
            rest += ratio;
            let key = key.at(index as u64);
            let share = (ratio / rest * one).round() as u128;
            members.push(Member {
                samples: samples.clone(),
                share,
                phase: (key.unit() * one) as u128,
                key,
            });
        }
        members.reverse();
        Ok(Self { members })
    }

    /// Sample `offset` of the `run` that make up a turn.
    pub(super) fn get(&self, mut turn: u128, run: usize, offset: usize) -> usize {
        for member in &self.members {
            let taken = |turns: u128| {
                turns.wrapping_mul(member.share).wrapping_add(member.phase) >> SHARE_BITS
            };
            if taken(turn + 1) != taken(turn) {
                return member.get(taken(turn).wrapping_mul(run as u128) + offset as u128);
            }
            turn -= taken(turn);
        }
        unreachable!("the last member's share is 1")
    }

    /// The samples of the data set that holds `sample`.
    pub(super) fn around(&self, sample: usize) -> Range<usize> {
        let member = self.members.iter().find(|member| member.samples.contains(&sample));
        member.map_or(sample..sample + 1, |member| member.samples.clone())
    }
}

impl Member {
    fn get(&self, drawn: u128) -> usize {
        let len = self.samples.len();
        let pass = Shuffle::new(len, self.key.at((drawn / len as u128) as u64));
        self.samples.start + pass.get((drawn % len as u128) as usize)
    }
}
