//! Cuts epochs into global batches and deals each batch out to the ranks.

use crate::{Epoch, Error, Sampler};

const BATCH_LIMIT: usize = 1 << 24;

/// One rank's place among all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    rank: usize,
    ranks: usize,
}

impl Shard {
    /// The only rank of a single process.
    pub const WHOLE: Self = Self { rank: 0, ranks: 1 };

    /// Rank `rank` of `ranks`, from 0.
    pub fn new(rank: usize, ranks: usize) -> Result<Self, Error> {
        if rank < ranks { Ok(Self { rank, ranks }) } else { Err(Error::Rank { rank, ranks }) }
    }

    /// This rank, from 0.
    pub fn rank(self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn ranks(self) -> usize {
        self.ranks
    }
}

/// The size of a batch, as a config gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchSize {
    /// `batch_size`: samples on each rank.
    PerRank(usize),
    /// `total_batch_size`: samples on all ranks together.
    Total(usize),
}

impl BatchSize {
    /// From the two config keys, of which exactly one must be given.
    pub fn choose(
        batch_size: Option<usize>,
        total_batch_size: Option<usize>,
    ) -> Result<Self, Error> {
        match (batch_size, total_batch_size) {
            (Some(size), None) => Ok(Self::PerRank(size)),
            (None, Some(size)) => Ok(Self::Total(size)),
            _ => Err(Error::BatchSizeChoice),
        }
    }

    /// The size of a global batch on `ranks` ranks.
    pub fn total(self, ranks: usize) -> Result<usize, Error> {
        let total = match self {
            Self::PerRank(size) => size.saturating_mul(ranks),
            Self::Total(total) => total,
        };
        if !(1..=BATCH_LIMIT).contains(&total) {
            return Err(Error::BatchSize { limit: BATCH_LIMIT });
        }
        if !total.is_multiple_of(ranks) {
            return Err(Error::Indivisible { total, ranks });
        }
        Ok(total)
    }
}

/// What happens to the samples that do not fill an epoch's last global batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tail {
    /// For training: the batch is filled from the start of the epoch.
    #[default]
    Pad,
    /// For training with `drop_last`: they are left out.
    Drop,
    /// For evaluation: every sample is read once. The batch is short, some ranks may have no part
    /// of it, and no sample ever stands in for another.
    Exact,
    /// As torch's `DistributedSampler`: a short batch, padded to a multiple of the ranks.
    /// Unlike the first three, it depends on the number of ranks.
    PadToRanks,
    /// As torch's `DistributedSampler` with `drop_last`: a short batch, cut to such a multiple.
    DropToRanks,
}

/// The samples of one rank at every step.
///
/// A step is one global batch, counted from 0 across epochs. It covers neighbouring positions of
/// its epoch, and rank `r` takes every `ranks`-th of them from `r` on.
#[derive(Clone, Debug)]
pub struct Plan {
    sampler: Sampler,
    shard: Shard,
    batch: usize,
    /// The positions of an epoch that are read, after padding or dropping.
    used: usize,
}

impl Plan {
    /// Fails if the batch size is 0 or cannot be shared evenly.
    pub fn new(sampler: Sampler, size: BatchSize, shard: Shard, tail: Tail) -> Result<Self, Error> {
        let batch = size.total(shard.ranks)?;
        let len = sampler.len();
        let used = match tail {
            Tail::Pad => len.next_multiple_of(batch),
            Tail::Drop => len - len % batch,
            Tail::Exact => len,
            Tail::PadToRanks => len.next_multiple_of(shard.ranks),
            Tail::DropToRanks => len - len % shard.ranks,
        };
        Ok(Self { sampler, shard, batch, used })
    }

    /// The order that is being cut up.
    pub fn sampler(&self) -> &Sampler {
        &self.sampler
    }

    /// The size of a full batch over all ranks.
    pub fn total_batch_size(&self) -> usize {
        self.batch
    }

    /// The same on every rank.
    pub fn steps_per_epoch(&self) -> u64 {
        self.used.div_ceil(self.batch) as u64
    }

    /// This rank's samples in each batch of `epoch`, from that epoch's batch `first` on.
    pub fn batches(&self, epoch: u64, first: u64) -> impl Iterator<Item = Vec<usize>> + '_ {
        let order = self.epoch(epoch);
        (first..self.steps_per_epoch())
            .map(move |batch| self.positions(batch).filter_map(|at| order.get(at)).collect())
    }

    pub(crate) fn epoch(&self, number: u64) -> Epoch {
        self.sampler.epoch_of(number, self.used)
    }

    /// This rank's positions in one batch of an epoch.
    pub(crate) fn positions(&self, batch: u64) -> impl Iterator<Item = usize> {
        let start = batch as usize * self.batch;
        (start + self.shard.rank..self.used.min(start + self.batch)).step_by(self.shard.ranks)
    }
}
