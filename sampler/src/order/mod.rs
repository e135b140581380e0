//! Which sample stands at each position of each epoch.

mod compat;
mod mixture;
mod shuffle;
mod weighted;

use std::sync::Arc;

use self::mixture::Mixture;
use self::shuffle::Shuffle;
use self::weighted::Weights;
pub use self::weighted::class_aware_weights;
use crate::{Error, Key};

const SAMPLE_LIMIT: u64 = 1 << 48;

/// How the samples of an epoch are chosen. Every epoch has as many positions as there are samples.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Order {
    /// 0, 1, 2, ...
    #[default]
    Sequential,
    /// A new uniform permutation for each epoch, computed position by position.
    Shuffled,
    /// Draws with replacement, in proportion to one weight for each sample.
    /// See also [`class_aware_weights`].
    Weighted(Vec<f64>),
    /// Data sets that lie one after another in the source, interleaved by ratio. Each runs through
    /// its own shuffles, across epochs.
    Mixed {
        /// The data sets.
        parts: Vec<Part>,
        /// How many neighbouring positions come from one data set: the total batch size for
        /// LAVIS's unmixed batches, 1 to mix within batches.
        run: std::num::NonZeroUsize,
    },
    /// The permutations of torch's `DistributedSampler`.
    Torch,
    /// The permutations of CenterFace's `DistributedSampler`.
    CenterFace,
    /// The shuffle of PaddleDetection's `Reader`; the seed stands for its trainer id.
    Paddle,
}

/// One data set of [`Order::Mixed`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// Its number of samples.
    pub len: usize,
    /// Its share of the draws, relative to the other ratios.
    pub ratio: f64,
}

/// An [`Order`] over a number of samples, with its seed. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Sampler {
    len: usize,
    seed: u64,
    key: Key,
    rule: Rule,
    /// The source's index of each sample, if some were filtered out.
    kept: Option<Arc<[usize]>>,
}

#[derive(Clone, Debug)]
enum Rule {
    Sequential,
    Shuffled,
    Weighted(Arc<Weights>),
    Mixed(Arc<Mixture>, usize),
    Listed { permute: fn(usize, u64) -> Vec<u32>, seed_offset: u64 },
}

impl Sampler {
    /// Orders the samples `0..len`.
    pub fn new(len: usize, order: &Order, seed: u64) -> Result<Self, Error> {
        Self::build(len, None, order, seed)
    }

    /// Orders those of the samples `0..len` that `keep` accepts. Weights and parts refer to all.
    pub fn filtered(
        len: usize,
        keep: impl Fn(usize) -> bool,
        order: &Order,
        seed: u64,
    ) -> Result<Self, Error> {
        let kept = (0..len).find(|&index| !keep(index)).map(|first_dropped| {
            (0..first_dropped).chain((first_dropped + 1..len).filter(|&i| keep(i))).collect()
        });
        Self::build(len, kept, order, seed)
    }

    fn build(
        all: usize,
        kept: Option<Arc<[usize]>>,
        order: &Order,
        seed: u64,
    ) -> Result<Self, Error> {
        let key = Key::new(seed).named("order");
        let kept_below = |end| kept.as_ref().map_or(end, |kept| kept.partition_point(|&i| i < end));
        let len = kept_below(all);
        let rule = match order {
            Order::Sequential => Rule::Sequential,
            Order::Shuffled => Rule::Shuffled,
            Order::Weighted(weights) if weights.len() != all => {
                return Err(Error::WeightCount { weights: weights.len(), samples: all });
            }
            Order::Weighted(weights) => Rule::Weighted(Arc::new(match &kept {
                None => Weights::new(weights)?,
                Some(kept) => {
                    weighted::check(weights.iter().copied())?;
                    Weights::new(&kept.iter().map(|&i| weights[i]).collect::<Vec<_>>())?
                }
            })),
            Order::Mixed { parts, run } => {
                let mut end = 0usize;
                let mut ranges = Vec::new();
                for part in parts {
                    let start = end;
                    end = end.saturating_add(part.len);
                    ranges.push((kept_below(start)..kept_below(end), part.ratio));
                }
                if end != all {
                    return Err(Error::PartLengths { parts: end, samples: all });
                }
                Rule::Mixed(Arc::new(Mixture::new(&ranges, key)?), run.get())
            }
            Order::Torch => Rule::Listed { permute: compat::torch, seed_offset: 0 },
            Order::CenterFace => Rule::Listed { permute: compat::numpy, seed_offset: 1 },
            Order::Paddle => Rule::Listed { permute: compat::numpy, seed_offset: 0 },
        };
        let limit = if matches!(rule, Rule::Listed { .. }) { compat::LIMIT } else { SAMPLE_LIMIT };
        if len as u64 > limit {
            return Err(Error::TooManySamples { len, limit });
        }
        Ok(Self { len, seed, key, rule, kept })
    }

    /// The number of positions in an epoch.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The order of one epoch. It costs nothing, except in the three compatibility orders, which shuffle an array.
    pub fn epoch(&self, number: u64) -> Epoch {
        self.epoch_of(number, self.len)
    }

    /// An epoch of which `used` positions are read, so that a mixture goes on from there.
    pub(crate) fn epoch_of(&self, number: u64, used: usize) -> Epoch {
        let key = self.key.at(number);
        let order = match &self.rule {
            Rule::Sequential => EpochOrder::Sequential,
            Rule::Shuffled => EpochOrder::Shuffled(Shuffle::new(self.len, key)),
            Rule::Weighted(weights) => EpochOrder::Weighted(weights.clone(), key),
            Rule::Mixed(mixture, run) => {
                let first_turn = u128::from(number) * used.div_ceil(*run) as u128;
                EpochOrder::Mixed { mixture: mixture.clone(), run: *run, first_turn }
            }
            Rule::Listed { permute, seed_offset } => {
                let seed = self.seed.wrapping_add(number).wrapping_add(*seed_offset);
                EpochOrder::Listed(permute(self.len, seed).into())
            }
        };
        Epoch { sampler: self.clone(), number, order }
    }

    /// A draw among the other samples: by weight if there are weights, and within the same data
    /// set in a mixture. `None` if there is no other.
    pub(crate) fn other_than(&self, index: usize, key: Key) -> Option<usize> {
        let sample = self.kept.as_ref().map_or(index, |kept| kept.partition_point(|&i| i < index));
        let pool = match &self.rule {
            Rule::Weighted(weights) => {
                return weights.draw_other(sample, key.unit()).map(|other| self.index_of(other));
            }
            Rule::Mixed(mixture, _) => mixture.around(sample),
            _ => 0..self.len,
        };
        (pool.len() > 1).then(|| {
            let other = pool.start + key.below(pool.len() - 1);
            self.index_of(other + usize::from(other >= sample))
        })
    }

    fn index_of(&self, sample: usize) -> usize {
        self.kept.as_ref().map_or(sample, |kept| kept[sample])
    }
}

/// The order of one epoch, which can be read at any position. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Epoch {
    sampler: Sampler,
    number: u64,
    order: EpochOrder,
}

#[derive(Clone, Debug)]
enum EpochOrder {
    Sequential,
    Shuffled(Shuffle),
    Weighted(Arc<Weights>, Key),
    Mixed { mixture: Arc<Mixture>, run: usize, first_turn: u128 },
    Listed(Arc<[u32]>),
}

impl Epoch {
    /// Which epoch this is, from 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The sample at `position`. Past the end the order starts again, which is what padding reads;
    /// a mixture goes on instead. `None` only if there are no samples.
    pub fn get(&self, position: usize) -> Option<usize> {
        let wrapped = position.checked_rem(self.sampler.len)?;
        let sample = match &self.order {
            EpochOrder::Sequential => wrapped,
            EpochOrder::Shuffled(shuffle) => shuffle.get(wrapped),
            EpochOrder::Weighted(weights, key) => weights.draw(key.at(wrapped as u64).unit()),
            EpochOrder::Mixed { mixture, run, first_turn } => {
                mixture.get(first_turn + (position / run) as u128, *run, position % run)
            }
            EpochOrder::Listed(order) => order[wrapped] as usize,
        };
        Some(self.sampler.index_of(sample))
    }

    /// The samples from `position` to the end of the epoch.
    pub fn starting_at(&self, position: usize) -> impl Iterator<Item = usize> + '_ {
        (position..self.sampler.len).filter_map(|position| self.get(position))
    }
}
