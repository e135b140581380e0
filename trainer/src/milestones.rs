//! What a run does between steps: validating, saving, and finishing.

use std::time::Instant;

use crate::folder::{MODEL_BEST, MODEL_LAST};
use crate::run::Run;
use crate::start::broadcast;
use crate::state::Position;
use crate::weights::borrow;
use crate::{
    DETAILS, Ending, IMPORTANT, Metadata, Outcome, Result, Role, Row, Task, export_weights,
};

impl<T: Task + ?Sized> Run<'_, '_, T> {
    pub fn validates(&self) -> bool {
        self.splits.iter().any(|split| !split.is_test)
    }

    /// Evaluates the validation splits on the averaged weights, and keeps those if they are the
    /// best. Returns the watched metric, negated if lower is better.
    pub fn validate(&mut self) -> Result<Option<f64>> {
        if !self.validates() {
            return Ok(None);
        }
        self.swap_averages()?;
        self.share_statistics()?;
        let position = self.state.position();
        let rows = self.evaluate(false, position)?;
        rows.iter().try_for_each(|row| self.audience.log(row))?;
        let warms_up = position.step <= self.warmup_steps;
        let verdict = self.state.selection.judge(&rows[0], &self.settings, warms_up)?;
        self.state.evaluators_metadata = self.evaluators_metadata();
        if verdict.as_ref().is_some_and(|verdict| verdict.is_best) {
            self.export(MODEL_BEST, position, self.evaluators_metadata())?;
            self.keep(&rows)?;
            self.best_rows.clone_from(&rows);
        }
        self.state.evaluations = rows;
        self.swap_averages()?;
        Ok(verdict.map(|verdict| verdict.score))
    }

    /// Copies the state, and leaves the writing to the background.
    pub fn save(&mut self, score: Option<f64>) -> Result<()> {
        self.folder.check_held()?;
        if let Some(archive) = &mut self.archive {
            self.state.journal = self.audience.bookmark()?;
            let position = self.state.position();
            let mut model = archive.label(export_weights(self.task)?, position);
            let ema = self.optimizer.averages(&self.layouts, &model)?;
            let mut ema = ema.map(|ema| archive.label(ema, position));
            ema.as_mut().unwrap_or(&mut model).metadata.extend(self.state.present_metadata());
            let optimizer = self.optimizer.state(&self.layouts)?;
            archive.save(self.state.clone().into_checkpoint(model, ema, optimizer, score))?;
            tracing::info!(target: DETAILS, "saving the checkpoint of step {}", self.state.step);
        }
        self.last_save = Instant::now();
        Ok(())
    }

    /// Follows the last checkpoint, and can be repeated from it.
    pub fn finish(mut self, ending: Ending) -> Result<Outcome> {
        self.swap_averages()?;
        self.share_statistics()?;
        let (position, metadata) = (self.state.position(), self.state.present_metadata());
        self.export(MODEL_LAST, position, metadata.clone())?;
        let evaluations = if ending == Ending::Interrupted {
            self.best_rows.clone()
        } else {
            if self.state.selection.best.is_none() {
                self.export(MODEL_BEST, position, metadata)?;
            }
            self.evaluate_best()?
        };
        self.wait_for_files()?;

        let (step, best) = (self.state.step, self.state.selection.best.clone());
        match (ending, self.settings.early_stopping) {
            (Ending::Interrupted, _) => {
                tracing::info!(target: IMPORTANT, "interrupted after step {step}, which is saved");
            }
            (Ending::StoppedEarly, Some(stopping)) => {
                let patience = stopping.patience;
                tracing::info!(target: IMPORTANT, "stopping early: no gain in {patience} evaluations");
            }
            _ => {}
        }
        let skipped_steps = self.state.tally.skipped;
        let outcome = Outcome { ending, step, skipped_steps, best, evaluations };
        self.audience.finish(&outcome, &self.folder)?;
        Ok(outcome)
    }

    /// Evaluates the test splits, or the others, on the weights that the task holds.
    pub fn evaluate(&mut self, tests: bool, at: Position) -> Result<Vec<Row>> {
        let splits = self.splits.iter_mut().filter(|split| split.is_test == tests);
        splits.map(|s| s.evaluate(self.task, &self.folder, &mut self.audience, at)).collect()
    }

    /// Tells the evaluators that `rows`, their latest, are those of the run's result.
    pub fn keep(&mut self, rows: &[Row]) -> Result<()> {
        rows.iter().try_for_each(|row| {
            let mut splits = self.splits.iter_mut().filter(|split| split.name == row.split);
            splits.try_for_each(|split| split.keep(&self.folder, row))
        })
    }

    /// What rank 0's evaluator of the watched split says of the weights that it saw last.
    pub fn evaluators_metadata(&self) -> Metadata {
        let watched = self.splits.iter().find(|split| !split.is_test);
        watched.map(|split| split.evaluator.metadata()).unwrap_or_default()
    }

    pub fn export(&mut self, name: &str, position: Position, metadata: Metadata) -> Result<()> {
        self.folder.check_held()?;
        if let Some(archive) = &mut self.archive {
            let mut weights = archive.label(export_weights(self.task)?, position);
            weights.metadata.extend(metadata);
            archive.store.export(self.folder.path().join(name), weights)?;
        }
        Ok(())
    }

    pub fn wait_for_files(&mut self) -> Result<()> {
        Ok(self.archive.iter_mut().try_for_each(|archive| archive.store.wait())?)
    }

    fn swap_averages(&mut self) -> Result<()> {
        borrow(self.task, &self.layouts, |parameters| self.optimizer.swap_averages(parameters))
    }

    /// Without synchronised norms each rank has statistics of its own. Rank 0's are the model's.
    fn share_statistics(&mut self) -> Result<()> {
        broadcast(&*self.folder.collective, self.task, &self.layouts, |role| {
            role == Role::Statistic
        })
    }
}
