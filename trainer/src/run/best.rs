//! Keeping `model_best.safetensors`, its score and the evaluators' files in step with each other.

use railkit_checkpoint::{State, Weights};

use super::ranks::broadcast;
use super::{Run, SplitKind};
use crate::gather::of_rank_0;
use crate::state::{CHECKPOINTS, EMA, MODEL, MODEL_BEST, Position};
use crate::{Error, IMPORTANT, Result, Row, Task, export_weights, import_weights};

impl<T: Task + ?Sized> Run<'_, '_, T> {
    /// Makes sure that a resumed run has the best weights that its checkpoint speaks of, and a
    /// score for them that later ones can be compared with.
    pub fn check_resumed_best(&mut self) -> Result<()> {
        let Some(best) = self.state.selection.best.clone() else { return Ok(()) };
        let is_there = self.writer.is_some() && self.repair_best(best.step)?;
        if !of_rank_0(&*self.folder.collective, &is_there)? {
            tracing::warn!("{MODEL_BEST} is gone, so the best model is chosen anew from here on");
            self.state.selection = self.state.selection.without_scores();
            return Ok(());
        }
        let watches_other =
            self.settings.best_metric.as_ref().is_some_and(|metric| *metric != best.metric);
        if !(self.validation_changed || watches_other) || !self.validates() {
            return Ok(());
        }
        self.with_best(|run, position| {
            run.measure_best(position)?;
            run.state.selection.start_from(&run.best_rows[0], &run.settings)?;
            run.export(MODEL_BEST, position, run.evaluators_metadata())
        })?;
        if let Some(now) = self.state.selection.best.as_ref().filter(|now| **now != best) {
            tracing::info!(
                target: IMPORTANT,
                "the best weights so far were scored again: {} {:.4}, where {} was {:.4}",
                now.metric, now.value, best.metric, best.value
            );
        }
        Ok(())
    }

    /// The rows of every split for the best weights. The test splits are evaluated here.
    pub fn evaluate_best(&mut self) -> Result<Vec<Row>> {
        let measures = self.validates() && self.best_rows.is_empty();
        if !measures && !self.splits.iter().any(|split| split.kind == SplitKind::Test) {
            return Ok(self.best_rows.clone());
        }
        self.with_best(|run, position| {
            if measures {
                run.measure_best(position)?;
                // A crash can leave better weights than the checkpoint knows of.
                if run.state.selection.best.as_ref().is_none_or(|best| best.step != position.step) {
                    run.state.selection.start_from(&run.best_rows[0], &run.settings)?;
                }
            }
            let end = run.state.position();
            let tests = run.evaluate(SplitKind::Test, end)?;
            tests.iter().try_for_each(|row| run.observers.log(row))?;
            run.keep(SplitKind::Test, end)?;
            Ok([run.best_rows.clone(), tests].concat())
        })
    }

    /// Validates the best weights once more. The rows are not logged, as they belong to no new step.
    fn measure_best(&mut self, position: Position) -> Result<()> {
        self.best_rows = self.evaluate(SplitKind::Validation, position)?;
        self.keep(SplitKind::Validation, position)
    }

    /// Does `work` with the best weights in the task, and then puts the present ones back.
    fn with_best<R>(&mut self, work: impl FnOnce(&mut Self, Position) -> Result<R>) -> Result<R> {
        let (present, mut position) = (export_weights(self.task)?, self.state.position());
        self.wait_for_files()?;
        if self.writer.is_some() {
            let best = Weights::load(self.folder.path().join(MODEL_BEST))?;
            position = Position::of(&best).unwrap_or(position);
            import_weights(self.task, &best)?;
        }
        broadcast(&*self.folder.collective, self.task, &self.layouts, |_| true)?;
        let position = of_rank_0(&*self.folder.collective, &position)?;
        let result = work(self, position)?;
        import_weights(self.task, &present)?;
        Ok(result)
    }

    /// Writes an unreadable file again from the checkpoint of `step`, and says whether there is a file.
    fn repair_best(&self, step: u64) -> Result<bool> {
        let path = self.folder.path().join(MODEL_BEST);
        let Err(damage) = Weights::load(&path) else { return Ok(true) };
        let checkpoint = self.folder.path().join(CHECKPOINTS).join(format!("step-{step:08}"));
        let files = State::load(&checkpoint).map(|state| state.files).unwrap_or_default();
        match files.get(EMA).or(files.get(MODEL)) {
            Some(weights) => weights.save(&path)?,
            None if path.exists() => return Err(Error::DamagedBest(damage)),
            None => return Ok(false),
        }
        tracing::warn!("{MODEL_BEST} could not be read, and was written again from step {step}");
        Ok(true)
    }
}
