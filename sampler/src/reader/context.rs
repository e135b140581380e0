//! What a transform may know of the epoch, step and sample that it runs on.

use super::fetcher::Fetcher;
use crate::{BoxError, Key, Mix, Rng};

#[derive(Clone, Copy)]
pub(super) struct EpochAndStep {
    pub(super) epoch: u64,
    pub(super) step: u64,
}

/// A sample's place in a batch.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) index: usize,
    /// Derived from the epoch, the position and the attempt, and from nothing else.
    pub(super) key: Key,
}

/// One transform's view of one sample.
pub struct Context<'a, S> {
    fetcher: Option<&'a Fetcher<S>>,
    when: EpochAndStep,
    index: usize,
    key: Key,
    rng: Rng,
    others_drawn: u64,
}

impl<'a, S> Context<'a, S> {
    pub(super) fn new(
        fetcher: Option<&'a Fetcher<S>>,
        when: EpochAndStep,
        index: usize,
        key: Key,
    ) -> Self {
        Self { fetcher, when, index, key, rng: key.rng(), others_drawn: 0 }
    }

    /// For running a transform outside a reader: epoch 0, step 0, and no other samples.
    pub fn detached(key: Key) -> Self {
        Self::new(None, EpochAndStep { epoch: 0, step: 0 }, 0, key)
    }

    /// The stream of this transform at this position.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.when.epoch
    }

    /// The global batch, from 0 and across epochs: PaddleDetection's `curr_iter`.
    pub fn step(&self) -> u64 {
        self.when.step
    }

    /// The sample's index in the source.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Like [`other`](Self::other), but `None` from the epoch at which `mix` ends.
    pub fn partner(&mut self, mix: Mix) -> Result<Option<S>, BoxError> {
        let active = self.fetcher.is_some_and(|fetcher| self.when.epoch < fetcher.end_of(mix));
        if active { self.other() } else { Ok(None) }
    }

    /// Loads a random sample that is not this one, untransformed. Each call draws anew.
    /// `None` if the data set has no other.
    pub fn other(&mut self) -> Result<Option<S>, BoxError> {
        let Some(fetcher) = self.fetcher else { return Ok(None) };
        self.others_drawn += 1;
        let key = self.key.named("other").at(self.others_drawn);
        Ok(fetcher.load_other(self.index, key, self.when.step)?)
    }
}

/// One batch transform's view of one batch.
pub struct BatchContext<'a, S> {
    fetcher: Option<&'a Fetcher<S>>,
    when: EpochAndStep,
    slots: &'a [Slot],
    /// Tells this transform's streams from those of the others.
    stream: u64,
    key: Key,
    rng: Rng,
}

impl<'a, S> BatchContext<'a, S> {
    pub(super) fn new(
        fetcher: &'a Fetcher<S>,
        when: EpochAndStep,
        slots: &'a [Slot],
        key: Key,
        stream: u64,
    ) -> Self {
        let key = key.at(stream);
        Self { fetcher: Some(fetcher), when, slots, stream, key, rng: key.rng() }
    }

    /// For running a transform outside a reader: epoch 0, step 0, and no other samples.
    pub fn detached(key: Key) -> Self {
        let when = EpochAndStep { epoch: 0, step: 0 };
        Self { fetcher: None, when, slots: &[], stream: 0, key, rng: key.rng() }
    }

    /// The stream of this transform at this step. **All ranks see the same numbers**, so use it
    /// for choices about the whole batch, such as its image size.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.when.epoch
    }

    /// The global batch, from 0 and across epochs: PaddleDetection's `curr_iter`.
    pub fn step(&self) -> u64 {
        self.when.step
    }

    /// The context for choices about `samples[n]`, which is the same whichever rank holds it.
    pub fn sample(&self, n: usize) -> Context<'a, S> {
        match self.slots.get(n) {
            Some(slot) => {
                Context::new(self.fetcher, self.when, slot.index, slot.key.at(self.stream))
            }
            None => Context::new(None, self.when, n, self.key.at(n as u64)),
        }
    }
}
