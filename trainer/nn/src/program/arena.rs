//! Places blocks in one allocation, so that those which exist at the same time do not overlap.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

/// Blocks start on a multiple of this many bytes, as a GPU's allocations do.
const ALIGNMENT: usize = 256;

pub(super) struct Block {
    pub bytes: usize,
    /// The first and the last instruction that use it, if any does.
    pub life: Option<RangeInclusive<usize>>,
}

/// The bytes of each block. The largest go first, each into the lowest gap that it fits.
pub(super) fn place(blocks: &[Block]) -> Vec<Range<usize>> {
    let lives = blocks.iter().enumerate().filter(|(_, block)| block.bytes > 0);
    let mut order: Vec<_> =
        lives.filter_map(|(at, block)| Some((at, block.life.clone()?))).collect();
    order.sort_by_key(|&(at, _)| Reverse(blocks[at].bytes));

    let mut places = vec![0..0; blocks.len()];
    // In the order of their starts.
    let mut placed: Vec<(Range<usize>, RangeInclusive<usize>)> = Vec::with_capacity(order.len());
    for (at, life) in order {
        let (bytes, mut start) = (blocks[at].bytes, 0_usize);
        for (taken, other) in &placed {
            if start + bytes <= taken.start {
                break;
            } else if other.start() <= life.end() && life.start() <= other.end() {
                start = start.max(taken.end.next_multiple_of(ALIGNMENT));
            }
        }
        places[at] = start..start + bytes;
        let position = placed.partition_point(|(taken, _)| taken.start <= start);
        placed.insert(position, (places[at].clone(), life));
    }
    places
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn blocks_that_live_together_lie_apart_and_others_share() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let block = |first: usize| Block {
            bytes: rng.random_range(1..100_000),
            life: Some(first..=first + rng.random_range(0..12)),
        };
        let blocks: Vec<_> = (0..300).map(block).collect();
        let (places, mut most_in_use) = (place(&blocks), 0);
        for time in 0..312 {
            let is_alive = |at: &usize| blocks[*at].life.as_ref().unwrap().contains(&time);
            let mut alive: Vec<_> = (0..300).filter(is_alive).map(|at| &places[at]).collect();
            alive.sort_by_key(|place| place.start);
            assert!(alive.windows(2).all(|pair| pair[0].end <= pair[1].start));
            most_in_use = most_in_use.max(alive.iter().map(|place| place.len()).sum());
        }
        assert!(places.iter().all(|place| place.end < most_in_use * 5 / 4));
    }
}
