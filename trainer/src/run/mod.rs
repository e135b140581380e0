//! The loop.
//!
//! Checkpoints are taken only between optimiser steps, after all that is due at that step. Data
//! and rates follow from the step's index, so a resumed run repeats the lost steps exactly.

mod best;
mod evaluate_only;
mod observers;
mod ranks;
mod saving;
mod setup;
mod signals;
mod splits;
mod stages;
mod start;
mod validation;
mod wandb;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use self::observers::Observers;
pub(crate) use self::ranks::ending_all_ranks;
pub(crate) use self::setup::Setup;
pub use self::signals::Signals;
pub(crate) use self::splits::{Split, SplitKind};
use crate::gather::gather;
use crate::log::PendingMetrics;
use crate::optimizer::{Buckets, Optimizer};
use crate::state::{CheckpointWriter, RunState, Snapshot};
use crate::weights::borrow;
use crate::{
    Batches, Ending, Error, Event, Layout, Meter, Outcome, Progress, Result, Row, RunFolder,
    Settings, Step, Task, TrainData,
};

/// The steps over which throughput is averaged.
const THROUGHPUT_WINDOW: usize = 100;

pub(crate) struct Run<'a, 't, T: ?Sized> {
    pub task: &'t mut T,
    pub settings: Settings,
    pub splits: Vec<Split<'a, T>>,
    pub layouts: Vec<Layout>,
    pub optimizer: Optimizer,
    pub buckets: Option<Buckets>,
    pub pending: PendingMetrics,
    pub state: RunState,
    /// The validation rows of the best weights, if this process has measured them.
    pub best_rows: Vec<Row>,
    /// Whether the checkpoint's scores come from another validation than this run's.
    pub validation_changed: bool,
    /// The first stage's best state, on rank 0 of a run with two stages.
    pub first_stage: Option<Snapshot>,
    pub warmup_steps: u64,
    pub observers: Observers<'a>,
    pub step_seconds: Meter,
    pub last_save: Instant,
    /// On rank 0 only.
    pub writer: Option<CheckpointWriter>,
    /// Last, so that the lock outlasts the writer's work.
    pub folder: RunFolder,
}

/// What the settings call for after a step. It is the same on every rank.
struct Due {
    ends_epoch: bool,
    row: bool,
    validation: bool,
    checkpoint: bool,
}

/// What one rank asks of all.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Requests {
    interrupt: bool,
    /// `checkpoint_minutes` have passed by this rank's clock.
    checkpoint: bool,
}

impl<T: Task + ?Sized> Run<'_, '_, T> {
    pub fn train<D: TrainData<Batch = T::Batch> + ?Sized>(
        mut self,
        data: &mut D,
    ) -> Result<Outcome> {
        let timeline = self.state.job.timeline;
        self.observers.notify(Event::Started { timeline: &timeline, step: self.state.step })?;
        self.check_resumed_best()?;
        if let Some(ending) = self.ending() {
            return self.finish(ending);
        }
        let first = timeline.batches_of(self.state.step).start;
        let mut batches =
            data.batches_from(first).map_err(|source| Error::Data { batch: first, source })?;

        let ending = loop {
            self.return_to_first_stage_if_due()?;
            let started = Instant::now();
            self.take_step(&mut batches)?;

            let due = self.due();
            // A GPU runs ahead of the host, which waits for it only now and then.
            let is_asked_alone = self.buckets.is_none() && self.requests() != Requests::default();
            let reads_metrics =
                due.row || due.checkpoint || is_asked_alone || self.pending.are_on_host();
            if reads_metrics {
                self.collect_metrics()?;
            }
            self.show_progress(started.elapsed())?;
            if reads_metrics && let Some(ending) = self.log_validate_and_save(due)? {
                break ending;
            }
        };
        drop(batches);
        self.finish(ending)
    }

    fn take_step(&mut self, batches: &mut Batches<'_, T::Batch>) -> Result<()> {
        let (timeline, index) = (self.state.job.timeline, self.state.step);
        let range = timeline.batches_of(index);
        for batch in range.clone() {
            let input = batches.next().ok_or(Error::DataEnded(batch))?;
            let input = input.map_err(|source| Error::Data { batch, source })?;
            let step = Step {
                index,
                epoch: timeline.epoch_of(index),
                batch,
                accumulates: batch > range.start,
                loss_scale: self.optimizer.loss_scale()?,
                collective: &*self.folder.collective,
                pending: RefCell::new(&mut self.pending),
                buckets: self.buckets.as_mut().filter(|_| batch + 1 == range.end).map(RefCell::new),
            };
            self.task.train_step(input, &step).map_err(|source| Error::Task { batch, source })?;
        }
        let summed = (range.end - range.start) * self.state.job.world_size as u64;
        borrow(self.task, &self.layouts, |parameters| {
            self.buckets.iter_mut().try_for_each(|buckets| buckets.reduce(parameters))?;
            self.optimizer.step(parameters, self.buckets.as_ref(), summed, index, &timeline)
        })?;
        self.state.step += 1;
        self.pending.end_step(self.optimizer.status())
    }

    fn due(&self) -> Due {
        let (timeline, settings) = (self.state.job.timeline, &self.settings);
        let (step, epochs) = (self.state.step, self.state.epoch() + 1);
        let ends_epoch = timeline.ends_epoch(step);
        let ends_epochs = |count| ends_epoch && epochs.is_multiple_of(count);
        Due {
            ends_epoch,
            row: ends_epoch || step.is_multiple_of(settings.print_freq),
            validation: step == timeline.steps() || ends_epochs(settings.eval_freq),
            checkpoint: settings.checkpoint_steps.is_some_and(|count| step.is_multiple_of(count))
                || ends_epochs(settings.checkpoint_freq),
        }
    }

    /// Does what is due or requested after a step, and tells whether the run ends there.
    fn log_validate_and_save(&mut self, due: Due) -> Result<Option<Ending>> {
        if due.row {
            self.log_training_row()?;
        }
        let score = if due.validation { self.validate()? } else { None };
        if let Some(score) = score {
            self.judge_stage(score)?;
        }
        if due.ends_epoch {
            self.state.totals.meters.values_mut().for_each(Meter::reset);
        }

        let requests = gather(&*self.folder.collective, &self.requests())?;
        let is_interrupted = requests.iter().any(|rank| rank.interrupt);
        let ending = self.ending().or(is_interrupted.then_some(Ending::Interrupted));
        let may_be_kept_as_best = score.is_some() && self.settings.keep_best > 0;
        let is_requested = requests.iter().any(|rank| rank.checkpoint);
        if due.checkpoint || may_be_kept_as_best || is_requested || ending.is_some() {
            self.save(score)?;
        }
        Ok(ending)
    }

    fn ending(&self) -> Option<Ending> {
        if self.state.step >= self.state.job.timeline.steps() {
            Some(Ending::Completed)
        } else {
            self.state.selection.is_out_of_patience(&self.settings).then_some(Ending::StoppedEarly)
        }
    }

    fn requests(&self) -> Requests {
        let minutes = self.last_save.elapsed().as_secs_f64() / 60.0;
        let checkpoint = self.settings.checkpoint_minutes.is_some_and(|limit| minutes >= limit);
        Requests { interrupt: self.observers.wants_interrupt, checkpoint }
    }

    /// Adds the metrics of the steps since the last call to the totals.
    fn collect_metrics(&mut self) -> Result<()> {
        let RunState { job, totals, .. } = &mut self.state;
        for metrics in self.pending.collect(&*self.folder.collective)? {
            let (index, status) = (totals.steps, metrics.status);
            let batches = job.timeline.batches_of(index);
            totals.add(metrics, (batches.end - batches.start) as f64 * job.total_batch_size as f64);
            let step = totals.steps;
            if status.skipped && self.settings.scaler.is_some() {
                let scale = status.loss_scale;
                tracing::info!("step {step} overflowed and was skipped; the loss scale is {scale}");
            } else if status.skipped {
                tracing::warn!("step {step} was skipped: its gradients are not finite");
            }
            // A short run in which no step was taken is no success either.
            let limit = self.settings.max_non_finite_steps.min(job.timeline.steps());
            if totals.skipped_in_a_row >= limit {
                let lr = self.optimizer.lr(index, &job.timeline);
                return Err(Error::NonFinite { steps: totals.skipped_in_a_row, step, lr });
            }
        }
        Ok(())
    }

    fn show_progress(&mut self, step_time: Duration) -> Result<()> {
        self.step_seconds.update(step_time.as_secs_f64(), 1.0);
        let seconds = self.step_seconds.window_average();
        let RunState { job, step, totals, .. } = &self.state;
        let samples = job.total_batch_size as f64 * job.timeline.batches_of(0).end as f64;
        let seconds_left = seconds * (job.timeline.steps() - step) as f64;
        self.observers.notify(Event::Stepped(&Progress {
            step: *step,
            epoch: self.state.epoch(),
            timeline: &job.timeline,
            meters: &totals.meters,
            lr: self.optimizer.lr(step - 1, &job.timeline),
            samples_per_second: samples / seconds,
            time_left: Duration::try_from_secs_f64(seconds_left).unwrap_or(Duration::MAX),
        }))
    }

    fn log_training_row(&mut self) -> Result<()> {
        let (step, epoch) = (self.state.step, self.state.epoch());
        let lr = self.optimizer.lr(step - 1, &self.state.job.timeline);
        let values = self.state.totals.take_row(lr, &self.settings);
        self.observers.log(&Row::new(step, epoch, "train", values))
    }
}
