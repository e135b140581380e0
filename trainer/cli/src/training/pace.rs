//! How fast a run will go, from a short trial.

use std::cell::Cell;
use std::time::Instant;

use railkit_models::VisionTask;
use railkit_trainer::{
    Event, Flow, OptimizerSettings, RunFolder, Settings, Start, Timeline, TrainData, Trainer,
};
use railkit_vision::Category;
use railkit_vision::dataset::Split;

use super::inputs::{Inputs, SplitData, SplitLoader};
use super::session::Session;
use super::{memory, optimizer};
use crate::data::Loader;
use crate::recipe::{self, FinalConfig};

/// The first steps plan the network and tune its kernels.
const UNTIMED_STEPS: u64 = 2;
/// The trial repeats this many batches, so that it finds them in the cache as later epochs will.
const TRIAL_BATCHES: usize = 2;

/// What the parts of a run take, in seconds.
pub(super) struct Pace {
    pub batch: f64,
    /// Whatever is done once: filling the caches, and scoring the test split.
    pub once: f64,
    pub validation: f64,
    pub checkpoint: f64,
}

impl Session<'_> {
    /// Trains a copy of the model for about `seconds`, alone and into a temporary folder. Also
    /// returns the batches in an epoch.
    pub(super) fn measure_pace(
        &self,
        inputs: &Inputs,
        classes: &[Category],
        folder: &RunFolder,
        config: &FinalConfig,
        seconds: f64,
    ) -> anyhow::Result<(Pace, u64)> {
        let scope = config.scope(self.registry)?;
        let (mut task, _) = self.task(config.tree(), &inputs.weights, classes, folder)?;
        let load = |images: &SplitData| self.load(&scope, images.clone(), classes, config.tiling());
        let splits = inputs.splits.iter().map(load).collect::<anyhow::Result<Vec<_>>>()?;
        let (mut settings, _) = recipe::loop_settings(self.registry, config.tree())?;
        let whole = &splits[0].loader;
        let per_epoch = settings.iters_per_inner_epoch.unwrap_or(whole.batches_per_epoch());
        let timeline = Timeline::new(&settings, whole.batches_per_epoch())?;
        let optimizer = optimizer::build(&scope, self.settings, &timeline, &mut settings)?;
        let workload = self.workload(
            &splits,
            config.input_size(),
            config.tree(),
            &settings,
            Some(&optimizer),
        )?;
        memory::check(&mut task, &workload)?;

        let (mut once, mut validation) = (0.0, 0.0);
        for SplitLoader { split, loader, .. } in &splits[1..] {
            let computing = evaluation_seconds(&mut task, loader)?;
            *(if *split == Split::Test { &mut once } else { &mut validation }) += computing;
            once += loading_seconds(loader)?;
        }
        // Images that do not stay in the cache are loaded within every step, the trial's too.
        let mut images = usize::MAX;
        if whole.fits_cache(config.input_size()) {
            images = TRIAL_BATCHES * whole.total_batch_size();
            once += loading_seconds(whole)?;
        }
        let mut data = whole.of_few_images(images)?;
        let [batch, checkpoint] = train_for(seconds, &mut task, &mut data, settings, &optimizer)?;
        Ok((Pace { batch, once, validation, checkpoint }, per_epoch))
    }
}

/// For all of a loader's images, judged by its first batch.
fn loading_seconds(loader: &Loader) -> anyhow::Result<f64> {
    let started = Instant::now();
    loader.reader().epoch(0).next().transpose()?;
    let batches_of_worker = loader.batches_per_epoch() as f64 / loader.workers().max(1) as f64;
    Ok(started.elapsed().as_secs_f64() * batches_of_worker)
}

/// For all of a loader's images, judged by its last batch but one, which is whole.
fn evaluation_seconds(task: &mut VisionTask, loader: &Loader) -> anyhow::Result<f64> {
    let batches = loader.batches_per_epoch();
    let Some(batch) = loader.reader().steps(batches.saturating_sub(2)..batches).next() else {
        return Ok(0.0);
    };
    let batch = batch?.data;
    let mut timed = || {
        let started = Instant::now();
        let mut run = |batch: &_| Ok(railkit_predict::predict_stacked(task, batch)?);
        loader.predict(&batch, &mut run).map(|_| started.elapsed().as_secs_f64())
    };
    // The first pass plans the network.
    Ok(timed().and_then(|_| timed()).map_err(anyhow::Error::from_boxed)? * batches as f64)
}

/// Returns the seconds of a batch, and those of a checkpoint.
fn train_for(
    seconds: f64,
    task: &mut VisionTask,
    data: &mut Loader,
    run: Settings,
    optimizer: &OptimizerSettings,
) -> anyhow::Result<[f64; 2]> {
    let mut trial = Settings::iterations(u32::MAX.into());
    (trial.ema, trial.scaler, trial.clip_max_norm) = (run.ema, run.scaler, run.clip_max_norm);
    (trial.accum_grad_iters, trial.checkpoint_freq) = (run.accum_grad_iters, u64::MAX);
    let (first, last) = (Cell::new(Instant::now()), Cell::new((Instant::now(), 0)));
    let timer = |event: &Event<'_>| {
        let Event::Stepped(progress) = event else { return Ok(Flow::Continue) };
        let timed = progress.step.saturating_sub(UNTIMED_STEPS);
        if timed == 0 {
            first.set(Instant::now());
        }
        last.set((Instant::now(), timed));
        let is_done = timed >= 2 && first.get().elapsed().as_secs_f64() >= seconds;
        Ok(if is_done { Flow::Interrupt } else { Flow::Continue })
    };
    let scratch = tempfile::tempdir()?;
    let trainer = Trainer::new(trial, RunFolder::open_alone(scratch.path(), Start::Fresh)?);
    let fit = || trainer.hook(timer).fit(task, data, optimizer);
    // What it logs would be taken for the run's own.
    tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), fit)?;
    let (ended, steps) = last.get();
    let batches = (steps.max(1) * run.accum_grad_iters) as f64;
    Ok([(ended - first.get()).as_secs_f64() / batches, ended.elapsed().as_secs_f64()])
}
