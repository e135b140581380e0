//! `--time`: a schedule that fits into some minutes, and a stop if it does not after all.
//!
//! The length is settled before the first step and saved in the config like any other. So the rates
//! stay a function of the step, and the run resumes exactly.

use std::cell::Cell;
use std::time::{Duration, Instant};

use railkit_trainer::{Event, Flow, Hook, RunFolder, Start, Timeline, TrainData, Trainer};
use railkit_vision::Category;

use super::inputs::{Inputs, SplitData};
use super::session::Session;
use super::{facts, memory, optimizer};
use crate::console::{Summary, counted};
use crate::data::Loader;
use crate::recipe::{self, Draft, FinalConfig};

/// The share of the time that the schedule plans to use, since the pace varies.
const PLANNED_SHARE: f64 = 0.93;
/// A run that would end within this share of the budget after its end may finish.
const GRACE: f64 = 0.05;
/// The trial takes this share of the time, within the bounds below.
const TRIAL_SHARE: f64 = 0.02;
const TRIAL_SECONDS: [f64; 2] = [1.0, 20.0];
/// The first steps plan the network and tune its kernels.
const UNTIMED_STEPS: u64 = 2;
/// The trial repeats this many batches, so that it finds them in the cache as later epochs will.
const TRIAL_BATCHES: usize = 2;
/// With fewer, whole epochs would leave too much of the time unused.
const MIN_WHOLE_EPOCHS: u64 = 12;

/// The time that a command has, for all its folds.
#[derive(Clone, Copy)]
pub struct TimeBudget {
    pub started: Instant,
    pub length: Duration,
}

impl TimeBudget {
    fn seconds_left(self) -> f64 {
        self.length.as_secs_f64() - self.started.elapsed().as_secs_f64()
    }

    /// Interrupts the run when the time is over, and notes that in `ran_out`.
    pub(super) fn stop(self, ran_out: &Cell<bool>) -> impl Hook + '_ {
        move |event: &Event<'_>| {
            if let Event::Stepped(progress) = event
                && progress.time_left.as_secs_f64() - self.seconds_left()
                    > GRACE * self.length.as_secs_f64()
                && self.seconds_left() <= 0.0
            {
                ran_out.set(true);
            }
            Ok(if ran_out.get() { Flow::Interrupt } else { Flow::Continue })
        }
    }
}

/// What the parts of a run take, in seconds.
#[derive(Clone, Copy)]
struct Pace {
    batch: f64,
    /// Whatever is done once: filling the caches, and scoring the test split.
    once: f64,
    validation: f64,
    checkpoint: f64,
}

impl Session<'_> {
    /// This run's draft with the length that fits its share of the time. A resumed run keeps its
    /// schedule, and so does one whose length was typed.
    pub(super) fn fit_to_budget(
        &self,
        inputs: &Inputs,
        classes: &[Category],
        folder: &RunFolder,
    ) -> anyhow::Result<Option<Draft>> {
        let is_fresh = folder.resumption().is_none() && !folder.imports_state();
        let is_open = is_fresh && !self.settings.test_only && !self.draft.has_typed_length();
        let Some(budget) = self.options.time.filter(|_| is_open) else { return Ok(None) };
        let facts = facts::gather(inputs, classes.len(), folder);
        let config = FinalConfig::new(self.draft, &facts, self.registry)?;
        let seconds = || budget.seconds_left() / self.runs_left as f64;
        let trial = (seconds() * TRIAL_SHARE).clamp(TRIAL_SECONDS[0], TRIAL_SECONDS[1]);
        let (pace, per_epoch) = self.measure_pace(inputs, classes, folder, &config, trial)?;

        let available = seconds() * PLANNED_SHARE - pace.once;
        let with_length = |batches: u64| {
            let is_whole = batches >= MIN_WHOLE_EPOCHS * per_epoch;
            let epochs = if is_whole { batches / per_epoch } else { batches.div_ceil(per_epoch) };
            (epochs, (!is_whole).then_some(batches))
        };
        // How often a run evaluates and saves depends on its length, so the estimate is refined.
        let mut batches = (available / pace.batch).max(1.0) as u64;
        for _ in 0..3 {
            let (epochs, max_iters) = with_length(batches);
            let draft = self.draft.with_length(epochs, max_iters)?;
            let config = FinalConfig::new(&draft, &facts, self.registry)?;
            let (settings, _) = recipe::loop_settings(self.registry, config.tree())?;
            let times = |every: u64| epochs.div_ceil(every.max(1)) as f64;
            let seconds = batches as f64 * pace.batch
                + times(settings.eval_freq) * pace.validation
                + times(settings.checkpoint_freq) * pace.checkpoint;
            batches = (batches as f64 * available / seconds).max(1.0) as u64;
        }
        let (epochs, max_iters) = with_length(self.broadcast(&batches)?);
        let length = max_iters.map_or(counted(epochs, "epoch"), |count| counted(count, "step"));
        tracing::info!("time     a step takes {:.3} s, so {length} fit", pace.batch);
        self.draft.with_stages_for(epochs)?.with_length(epochs, max_iters).map(Some)
    }

    /// Trains a copy of the model for about `seconds`, alone and into a temporary folder. Also
    /// returns the batches in an epoch.
    fn measure_pace(
        &self,
        inputs: &Inputs,
        classes: &[Category],
        folder: &RunFolder,
        config: &FinalConfig,
        seconds: f64,
    ) -> anyhow::Result<(Pace, u64)> {
        let (scope, hardware) = (config.scope(self.registry)?, self.hardware);
        let mut unshown = Summary::new(
            &scope,
            &hardware.device,
            hardware.threads,
            hardware.precision,
            folder.ranks(),
        );
        let mut task = self.task(config.tree(), &inputs.weights, classes, folder, &mut unshown)?;
        let load = |images: &SplitData| self.load(&scope, images.clone(), classes, None);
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
        let tiling = config.tiling();
        for images in &inputs.splits[1..] {
            let loader = self.load(&scope, images.clone(), classes, tiling)?.loader;
            let started = Instant::now();
            let Some(batch) = loader.reader().epoch(0).next() else { continue };
            let (batch, loading) = (batch?.data, started.elapsed().as_secs_f64());
            let mut predict = || {
                let started = Instant::now();
                let mut run = |batch: &_| Ok(railkit_predict::predict_stacked(&mut task, batch)?);
                loader.predict(&batch, &mut run).map(|_| started.elapsed().as_secs_f64())
            };
            // The first pass plans the network.
            let computing = predict().and_then(|_| predict()).map_err(anyhow::Error::from_boxed)?;
            let batches = loader.batches_per_epoch() as f64;
            once += batches * loading / loader.workers().max(1) as f64;
            let is_test = images.split == railkit_vision::dataset::Split::Test;
            *(if is_test { &mut once } else { &mut validation }) += batches * computing;
        }

        let started = Instant::now();
        whole.reader().epoch(0).next().transpose()?;
        let first_epoch = started.elapsed().as_secs_f64() * whole.batches_per_epoch() as f64;
        let is_cached = whole.fits_cache(config.input_size());
        let kept = if is_cached { TRIAL_BATCHES * whole.total_batch_size() } else { usize::MAX };
        let mut data: Loader = whole.of_few_images(kept)?;
        once += if is_cached { first_epoch / whole.workers().max(1) as f64 } else { 0.0 };

        let mut trial = railkit_trainer::Settings::iterations(u32::MAX.into());
        (trial.ema, trial.scaler, trial.clip_max_norm) =
            (settings.ema, settings.scaler, settings.clip_max_norm);
        (trial.accum_grad_iters, trial.checkpoint_freq) = (settings.accum_grad_iters, u64::MAX);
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
        let scratch = tempfile::tempdir_in(folder.path()).or_else(|_| tempfile::tempdir())?;
        let trainer = Trainer::new(trial, RunFolder::open_alone(scratch.path(), Start::Fresh)?);
        let fit = || trainer.hook(timer).fit(&mut task, &mut data, &optimizer);
        // What it logs would be taken for the run's own.
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), fit)?;
        let (ended, steps) = last.get();
        let batches = (steps.max(1) * settings.accum_grad_iters) as f64;
        let batch = (ended - first.get()).as_secs_f64() / batches;
        Ok((Pace { batch, once, validation, checkpoint: ended.elapsed().as_secs_f64() }, per_epoch))
    }
}
