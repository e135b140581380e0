//! What a run's loaders will ask of this rank's memory.

use railkit_trainer::{Settings, Timeline, TrainData};
use railkit_vision::Size;

use super::memory::Reading;
use super::session::Loaded;
use crate::recipe::TRAIN_LOADER;

/// What each of `splits` reads. `input` is the size that the config fixes, if it does.
pub fn readings<'a>(
    splits: impl IntoIterator<Item = &'a Loaded>,
    input: Option<Size>,
    settings: &Settings,
) -> anyhow::Result<Vec<Reading<'a>>> {
    let reading = |Loaded { key, loader, .. }: &'a Loaded| {
        let per_epoch = loader.batches_per_epoch();
        let batches = match *key == TRAIN_LOADER {
            true => Timeline::new(settings, per_epoch)?.steps(),
            false => per_epoch,
        };
        let batch = loader.reader().plan().batches(0, 0).next().map_or(0, |batch| batch.len());
        Ok(Reading {
            key,
            dataset: loader.dataset(),
            size: input.or_else(|| loader.input_of_largest()).unwrap_or(Size::new(32, 32)),
            batch,
            samples: batches.saturating_mul(batch as u64),
            ahead: loader.batches_ahead(),
            cache_bytes: loader.cache_bytes(),
        })
    };
    splits.into_iter().map(reading).collect()
}
