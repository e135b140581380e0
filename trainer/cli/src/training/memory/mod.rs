//! Refusing a run that cannot fit in memory, with the flags under which it would.

mod estimate;
mod limits;
#[cfg(test)]
mod tests;

use estimate::{Estimate, Fixed};
use indicatif::HumanBytes;
use limits::{Counts, Limit};
use railkit_models::VisionTask;
use railkit_trainer::{OptimizerSettings, Ranks};
use railkit_vision::{Dataset, Size};

use crate::recipe::TRAIN_LOADER;

/// `--image-size` rounds to multiples of this.
const SIDE_STEP: u32 = 32;
/// Norms need several images to learn from.
const LEAST_TRAINING_BATCH: usize = 2;

/// What a run will ask of this rank.
pub struct Workload<'a> {
    pub loaders: Vec<LoaderWorkload<'a>>,
    /// The longer side that `--image-size` stands for now.
    pub image_size: u32,
    /// `None` if the run only evaluates.
    pub optimizer: Option<&'a OptimizerSettings>,
    pub has_ema: bool,
    pub ranks: Ranks,
    /// Those that compute, and those of the loaders.
    pub threads: usize,
    /// The memory of the GPU, if the task is on one.
    pub gpu_bytes: Option<u64>,
}

/// What one loader will read.
#[derive(Clone, Copy)]
pub struct LoaderWorkload<'a> {
    /// Its key in the config.
    pub key: &'a str,
    pub dataset: &'a Dataset,
    /// The largest input that it makes.
    pub size: Size,
    /// The images in this rank's batch.
    pub batch: usize,
    /// The images that this rank reads in the whole run.
    pub samples: u64,
    /// The most batches that are prepared ahead.
    pub ahead: usize,
    pub cache_bytes: usize,
}

impl LoaderWorkload<'_> {
    fn trains(&self) -> bool {
        self.key == TRAIN_LOADER
    }
}

/// Fails if even the least that the run can take is past a limit. It allocates no batch.
pub fn check(task: &mut VisionTask, workload: &Workload) -> anyhow::Result<()> {
    let mut limits = limits::of_host();
    let gpu = |bytes| Limit { subject: "the GPU has", counts: Counts::Gpu, bytes, used: 0 };
    limits.extend(workload.gpu_bytes.map(gpu));
    check_within(&limits, task, workload)
}

fn check_within(
    limits: &[Limit],
    task: &mut VisionTask,
    workload: &Workload,
) -> anyhow::Result<()> {
    let fixed = Fixed::of(task, workload)?;
    let estimate =
        |loaders: &[LoaderWorkload]| Estimate::new(task.network(), &fixed, workload, loaders);
    let asked = estimate(&workload.loaders)?;
    for limit in limits {
        let [least, most, bytes] =
            [asked.least(limit), asked.most(limit), limit.bytes].map(HumanBytes);
        tracing::debug!("the run needs {least} to {most} of memory, and {} {bytes}", limit.subject);
    }
    let exceeded = limits.iter().filter(|limit| asked.least(limit) > limit.bytes);
    let Some(limit) = exceeded.min_by_key(|limit| limit.bytes) else { return Ok(()) };

    let fits = |trial: Trial| {
        estimate(&trial.loaders(workload))
            .is_ok_and(|needs| limits.iter().all(|limit| needs.most(limit) <= limit.bytes))
    };
    let flags = Vec::from_iter(remedies(workload, &fits).iter().map(|trial| trial.flags(workload)));
    let advice = match flags.is_empty() {
        true => "no batch or image size is sure to fit: choose a smaller model".to_owned(),
        false => format!("it fits with `{}`", flags.join("` or with `")),
    };
    let ranks = match workload.ranks.local_size {
        ranks @ 2.. if limit.counts == Counts::Resident => format!(" for the {ranks} ranks here"),
        _ => String::new(),
    };
    anyhow::bail!(
        "this run needs at least {} of memory{ranks}, but {} {}; {advice}",
        HumanBytes(asked.least(limit)),
        limit.subject,
        HumanBytes(limit.bytes)
    )
}

/// Settings that might fit.
#[derive(Clone, Copy)]
struct Trial {
    image_size: u32,
    /// The most images in any of this rank's batches.
    batch: usize,
    has_cache: bool,
}

/// A smaller batch and a smaller input, where each fits by itself; or else both together. The caches
/// go only if that makes a remedy possible.
fn remedies(workload: &Workload, fits: &dyn Fn(Trial) -> bool) -> Vec<Trial> {
    let batch = workload.loaders.iter().map(|loader| loader.batch).max().unwrap_or(1);
    let least_batch =
        if workload.optimizer.is_some() { LEAST_TRAINING_BATCH.min(batch) } else { 1 };
    let smaller_batch =
        |from: Trial| largest(least_batch, batch, |batch| Trial { batch, ..from }, fits);
    let smaller_input = |from: Trial| {
        let trial = |steps: usize| Trial { image_size: steps as u32 * SIDE_STEP, ..from };
        largest(1, (workload.image_size / SIDE_STEP) as usize, trial, fits)
    };
    let [cached, uncached] =
        [true, false].map(|has_cache| Trial { image_size: workload.image_size, batch, has_cache });
    if fits(uncached) {
        return vec![uncached];
    }
    let by_batch = smaller_batch(cached).or_else(|| smaller_batch(uncached));
    let by_input = smaller_input(cached).or_else(|| smaller_input(uncached));
    if by_batch.is_none() && by_input.is_none() {
        return Vec::from_iter(smaller_input(Trial { batch: least_batch, ..uncached }));
    }
    by_batch.into_iter().chain(by_input).collect()
}

/// The trial of the largest number from `least` to `most` that fits.
fn largest(
    mut least: usize,
    mut most: usize,
    trial: impl Fn(usize) -> Trial,
    fits: &dyn Fn(Trial) -> bool,
) -> Option<Trial> {
    let mut best = None;
    while (1..=most).contains(&least) {
        let middle = least.midpoint(most);
        if fits(trial(middle)) {
            (best, least) = (Some(trial(middle)), middle + 1);
        } else {
            most = middle - 1;
        }
    }
    best
}

impl Trial {
    fn loaders<'a>(self, workload: &Workload<'a>) -> Vec<LoaderWorkload<'a>> {
        let scaled = |side: u32| match self.image_size == workload.image_size {
            true => side,
            false => {
                let side = u64::from(side) * u64::from(self.image_size);
                (side.div_ceil(workload.image_size.into()) as u32).next_multiple_of(SIDE_STEP)
            }
        };
        let changed = |loader: &LoaderWorkload<'a>| LoaderWorkload {
            size: Size::new(scaled(loader.size.width), scaled(loader.size.height)),
            batch: loader.batch.min(self.batch),
            cache_bytes: if self.has_cache { loader.cache_bytes } else { 0 },
            ..*loader
        };
        workload.loaders.iter().map(changed).collect()
    }

    /// The training batch is named even if it stays, because a derived one grows as the input shrinks.
    fn flags(self, workload: &Workload) -> String {
        let (mut flags, mut overrides) = (Vec::new(), Vec::new());
        if self.image_size != workload.image_size {
            flags.push(format!("--image-size {}", self.image_size));
        }
        for LoaderWorkload { key, batch, cache_bytes, .. } in &workload.loaders {
            if *key == TRAIN_LOADER {
                flags.push(format!(
                    "--batch-size {}",
                    self.batch.min(*batch) * workload.ranks.world_size
                ));
            } else if self.batch < *batch {
                overrides.push(format!("{key}.batch_size={}", self.batch));
            }
            if !self.has_cache && *cache_bytes > 0 {
                overrides.push(format!("{key}.cache=0"));
            }
        }
        flags.extend((!overrides.is_empty()).then(|| format!("-u {}", overrides.join(" "))));
        flags.join(" ")
    }
}
