//! A random permutation without an array: a Feistel network over the next power of four, applied
//! again while its result lies outside the range (cycle walking).

use rand_chacha::rand_core::Rng as _;

use crate::Key;

const ROUNDS: usize = 10;
/// Narrower halves would make the permutations of a few samples visibly uneven.
const MIN_HALF_BITS: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Shuffle {
    len: u64,
    half_bits: u32,
    round_keys: [u64; ROUNDS],
}

impl Shuffle {
    pub(super) fn new(len: usize, key: Key) -> Self {
        let bits = usize::BITS - len.leading_zeros();
        let mut rng = key.rng();
        Self {
            len: len as u64,
            half_bits: bits.div_ceil(2).max(MIN_HALF_BITS),
            round_keys: std::array::from_fn(|_| rng.next_u64()),
        }
    }

    /// `position` must be below the length: only then is its cycle sure to return to the range.
    pub(super) fn get(&self, position: usize) -> usize {
        let mut value = self.encrypt(position as u64);
        while value >= self.len {
            value = self.encrypt(value);
        }
        value as usize
    }

    fn encrypt(&self, value: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let (mut left, mut right) = (value >> self.half_bits, value & mask);
        for key in self.round_keys {
            (left, right) = (right, left ^ (scramble(right ^ key) & mask));
        }
        left << self.half_bits | right
    }
}

/// SplitMix64's finaliser.
fn scramble(mut x: u64) -> u64 {
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
