//! Loads samples from the source, under the rules for unreadable ones.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use super::guard;
use crate::{Error, Key, Mix, OnUnreadable, Plan, Settings, Source};

pub(super) struct Fetcher<S> {
    pub(super) source: Arc<dyn Source<Sample = S>>,
    pub(super) plan: Plan,
    pub(super) settings: Settings,
    unreadable: Mutex<BTreeSet<usize>>,
}

impl<S> Fetcher<S> {
    pub(super) fn new(source: Arc<dyn Source<Sample = S>>, plan: Plan, settings: Settings) -> Self {
        Self { source, plan, settings, unreadable: Mutex::default() }
    }

    /// The inner error is one that the settings allow to be skipped.
    pub(super) fn load(&self, index: usize) -> Result<Result<S, Error>, Error> {
        let named = |cause| Error::Load { sample: self.source.name(index), cause };
        // A panic is a fault of the program and not of the file, so it is never skipped.
        match guard(|| Ok(self.source.load(index))).map_err(named)?.map_err(named) {
            Err(error) if self.settings.on_unreadable == OnUnreadable::Stop => Err(error),
            Err(error) => {
                if self.unreadable.lock().unwrap_or_else(PoisonError::into_inner).insert(index) {
                    tracing::warn!("skipped: {error}");
                }
                Ok(Err(error))
            }
            sample => Ok(sample),
        }
    }

    pub(super) fn load_other(&self, index: usize, key: Key, step: u64) -> Result<Option<S>, Error> {
        let mut attempts = 0;
        while let Some(other) = self.plan.sampler().other_than(index, key.at(attempts as u64)) {
            attempts += 1;
            match self.load(other)? {
                Ok(sample) => return Ok(Some(sample)),
                Err(last) if attempts > self.settings.max_redraws => {
                    return Err(Error::Redraws { step, attempts, last: last.to_string() });
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }

    pub(super) fn unreadable(&self) -> Vec<usize> {
        self.unreadable.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().collect()
    }

    pub(super) fn end_of(&self, mix: Mix) -> u64 {
        match mix {
            Mix::Mixup => self.settings.mixup_epoch,
            Mix::Cutmix => self.settings.cutmix_epoch,
        }
    }
}
