//! What a run will ask of this rank's memory.

use railkit_trainer::{OptimizerSettings, Settings, Timeline, TrainData};
use railkit_vision::Size;
use serde_json::Value;

use super::inputs::SplitLoader;
use super::memory::{LoaderWorkload, Workload};
use super::session::Session;
use crate::recipe::{TRAIN_LOADER, multi_scale_sizes};

impl Session<'_> {
    /// `input` is the size that `config` fixes, if it does.
    pub(super) fn workload<'a>(
        &self,
        splits: &'a [SplitLoader],
        input: Option<Size>,
        config: &Value,
        settings: &Settings,
        optimizer: Option<&'a OptimizerSettings>,
    ) -> anyhow::Result<Workload<'a>> {
        let (mut loaders, mut threads) = (Vec::new(), self.hardware.threads);
        for SplitLoader { key, loader, .. } in splits {
            let largest =
                multi_scale_sizes(&config[key]).into_iter().max_by_key(|size| size.area());
            let size = largest.or(input).or_else(|| loader.input_of_largest());
            let Some(size) = size else { continue };
            let batches = match *key == TRAIN_LOADER {
                true => Timeline::new(settings, loader.batches_per_epoch())?.steps(),
                false => loader.batches_per_epoch(),
            };
            let batch = loader.reader().plan().batches(0, 0).next().map_or(0, |batch| batch.len());
            threads += loader.workers();
            loaders.push(LoaderWorkload {
                key,
                dataset: loader.dataset(),
                size,
                batch,
                samples: batches.saturating_mul(batch as u64),
                ahead: loader.batches_ahead(),
                cache_bytes: loader.cache_bytes(),
            });
        }
        let size = input.or(loaders.first().map(|loader| loader.size));
        Ok(Workload {
            loaders,
            image_size: size.map_or(0, |size| size.width.max(size.height)),
            optimizer,
            has_ema: settings.ema.is_some(),
            ranks: self.collective.ranks(),
            threads,
            gpu_bytes: self.hardware.device.memory().map(|bytes| bytes as u64),
        })
    }
}
