use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};

/// The generator behind every [`Key`]. Use it through the traits of `rand` 0.10.
pub type Rng = ChaCha8Rng;

/// The name of a random stream: a seed and a path below it.
///
/// Keys are derived, never advanced, so a stream does not depend on what was drawn elsewhere.
/// Unlike with `seed + index`, neighbouring seeds share no streams.
///
/// ```
/// use railkit_sampler::Key;
/// let flips = Key::new(7).named("flip");
/// assert_eq!(flips.at(3).rng(), flips.at(3).rng());
/// assert_ne!(Key::new(7).at(1), Key::new(8).at(0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

// ChaCha streams of one key. Stream 0 is the key's own output, so children reveal nothing of it.
const NUMBERED: u64 = 1;
const NAMED: u64 = 2;

impl Key {
    /// The root of a run's streams.
    pub fn new(seed: u64) -> Self {
        Self([0; 32]).at(seed)
    }

    /// The child for an epoch, a position or any other number.
    #[must_use]
    pub fn at(self, number: u64) -> Self {
        self.derive(NUMBERED, number)
    }

    /// The child for a purpose.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        name.as_bytes().chunks(8).fold(self.derive(NAMED, name.len() as u64), |key, chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            key.at(u64::from_le_bytes(word))
        })
    }

    /// This key's stream, from its start.
    pub fn rng(self) -> Rng {
        Rng::from_seed(self.0)
    }

    fn derive(self, stream: u64, number: u64) -> Self {
        let mut rng = self.rng();
        rng.set_stream(stream);
        // Eight words for each number: 67 of the 68 bits that address a stream.
        rng.set_word_pos(u128::from(number) * 8);
        let mut child = [0; 32];
        rng.fill_bytes(&mut child);
        Self(child)
    }

    // The two draws below are part of the stored order, so they do not follow `rand`'s versions.

    /// A number in `0..bound`.
    pub(crate) fn below(self, bound: usize) -> usize {
        ((u128::from(self.rng().next_u64()) * bound as u128) >> 64) as usize
    }

    /// A number in `[0, 1)`.
    pub(crate) fn unit(self) -> f64 {
        (self.rng().next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}
