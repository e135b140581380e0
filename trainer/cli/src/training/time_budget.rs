//! `--time`: a schedule that fits into some minutes, and a stop if it does not after all.
//!
//! The length is settled before the first step and saved in the config like any other. So the rates
//! stay a function of the step, and the run resumes exactly.

use std::cell::Cell;
use std::time::{Duration, Instant};

use railkit_trainer::{Event, Flow, Hook, RunFolder};
use railkit_vision::Category;

use super::facts;
use super::inputs::Inputs;
use super::session::Session;
use crate::console::counted;
use crate::recipe::{self, Draft, FinalConfig};

/// The share of the time that the schedule plans to use, since the pace varies.
const PLANNED_SHARE: f64 = 0.93;
/// A run that would end within this share of the budget after its end may finish.
const GRACE: f64 = 0.05;
/// The trial takes this share of the time, within the bounds below.
const TRIAL_SHARE: f64 = 0.02;
const TRIAL_SECONDS: [f64; 2] = [1.0, 20.0];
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

impl Session<'_> {
    /// This run's draft with the length that fits its share of the time. A resumed run keeps its
    /// schedule, and so does one whose length was typed.
    pub(super) fn fit_to_budget(
        &self,
        inputs: &Inputs,
        classes: &[Category],
        folder: &RunFolder,
    ) -> anyhow::Result<Option<Draft>> {
        let is_open =
            !self.settings.test_only && !folder.imports_state() && !self.draft.has_typed_length();
        let Some(budget) = self.options.time.filter(|_| is_open) else { return Ok(None) };
        let facts = facts::gather(inputs, self.draft, classes, folder);
        if let Some(resumed) = &facts.resumed {
            // The command line may name a config again, which has another length.
            let per_epoch =
                (inputs.splits[0].data.dataset().len() / resumed.total_batch_size.max(1)).max(1);
            let max_iters = resumed.config["max_iters"].as_u64();
            let epochs = max_iters.map(|count| count.div_ceil(per_epoch as u64));
            let fitted =
                |epochs| self.draft.with_stages_for(epochs)?.with_length(epochs, max_iters);
            return epochs.or(resumed.config["epochs"].as_u64()).map(fitted).transpose();
        }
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
}
