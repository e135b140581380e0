//! How batches, optimiser steps and epochs line up.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Settings};

/// The length of a run, and the batches of each optimiser step.
///
/// A step never spans two epochs: the last step of an epoch accumulates the batches that are left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    batches_per_epoch: u64,
    batches_per_step: u64,
    batches: u64,
}

impl Timeline {
    /// The timeline of `settings` on data with `batches_per_pass` batches in one pass.
    pub fn new(settings: &Settings, batches_per_pass: u64) -> Result<Self> {
        settings.check()?;
        if batches_per_pass == 0 {
            return Err(Error::NoBatches);
        }
        let batches_per_epoch = settings.iters_per_inner_epoch.unwrap_or(batches_per_pass);
        let by_epochs = settings.epochs.and_then(|epochs| epochs.checked_mul(batches_per_epoch));
        let batches = settings.max_iters.or(by_epochs).ok_or_else(|| {
            Error::Settings(vec!["`epochs` makes more than 2^64 batches".to_owned()])
        })?;
        Ok(Self { batches_per_epoch, batches_per_step: settings.accum_grad_iters, batches })
    }

    /// The number of epochs; under `max_iters` the last may be short.
    pub fn epochs(&self) -> u64 {
        self.batches.div_ceil(self.batches_per_epoch)
    }

    /// The optimiser steps of a whole epoch.
    pub fn steps_per_epoch(&self) -> u64 {
        self.batches_per_epoch.div_ceil(self.batches_per_step)
    }

    /// The optimiser steps of the run.
    pub fn steps(&self) -> u64 {
        self.batches / self.batches_per_epoch * self.steps_per_epoch()
            + (self.batches % self.batches_per_epoch).div_ceil(self.batches_per_step)
    }

    /// The epoch of the step with index `step`; both count from 0.
    pub(crate) fn epoch_of(&self, step: u64) -> u64 {
        step / self.steps_per_epoch()
    }

    /// The batches that the step with index `step` accumulates.
    pub(crate) fn batches_of(&self, step: u64) -> Range<u64> {
        let epoch_start = self.epoch_of(step) * self.batches_per_epoch;
        let epoch_end = epoch_start.saturating_add(self.batches_per_epoch).min(self.batches);
        let first = epoch_start + step % self.steps_per_epoch() * self.batches_per_step;
        first..first.saturating_add(self.batches_per_step).min(epoch_end)
    }

    /// Whether an epoch ends once `steps` steps are taken.
    pub(crate) fn ends_epoch(&self, steps: u64) -> bool {
        steps.is_multiple_of(self.steps_per_epoch()) || steps == self.steps()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_take_every_batch_once_and_stay_within_their_epoch() {
        for (per_epoch, accumulate, max_iters) in [(7, 3, 16), (4, 1, 8), (2, 5, 7), (6, 2, 3)] {
            let mut settings = Settings::iterations(max_iters);
            settings.accum_grad_iters = accumulate;
            let timeline = Timeline::new(&settings, per_epoch).unwrap();
            let mut next = 0;
            for step in 0..timeline.steps() {
                let batches = timeline.batches_of(step);
                assert_eq!(batches.start, next);
                assert!((1..=accumulate).contains(&(batches.end - batches.start)));
                assert_eq!((batches.end - 1) / per_epoch, timeline.epoch_of(step));
                next = batches.end;
                assert_eq!(
                    timeline.ends_epoch(step + 1),
                    next % per_epoch == 0 || next == max_iters
                );
            }
            assert_eq!(next, max_iters);
        }
    }
}
