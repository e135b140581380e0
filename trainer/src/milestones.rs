//! What a run does between steps: validating, saving, and finishing.

use std::time::Instant;

use railkit_checkpoint::Weights;

use crate::folder::{MODEL_BEST, MODEL_LAST};
use crate::run::Run;
use crate::start::broadcast;
use crate::weights::borrow;
use crate::{
    DETAILS, Ending, IMPORTANT, Outcome, Result, Role, Row, Task, export_weights, import_weights,
};

impl<T: Task + ?Sized> Run<'_, '_, T> {
    /// Evaluates the validation splits on the averaged weights, and keeps those if they are the
    /// best. Returns the watched metric, negated if lower is better.
    pub fn validate(&mut self) -> Result<Option<f64>> {
        if self.splits.iter().all(|split| split.is_test) {
            return Ok(None);
        }
        self.swap_averages()?;
        self.share_statistics()?;
        self.state.evaluations = self.evaluate(false)?;
        let verdict = self.state.selection.judge(&self.state.evaluations[0], &self.settings)?;
        if verdict.as_ref().is_some_and(|verdict| verdict.is_best) {
            self.export(MODEL_BEST)?;
        }
        self.swap_averages()?;
        Ok(verdict.map(|verdict| verdict.score))
    }

    /// Copies the state, and leaves the writing to the background.
    pub fn save(&mut self, score: Option<f64>) -> Result<()> {
        if let Some(archive) = &mut self.archive {
            self.state.journal = self.audience.bookmark()?;
            let model = archive.label(export_weights(self.task)?, &self.state);
            let ema = self.optimizer.averages(&self.layouts, &model)?;
            let ema = ema.map(|ema| archive.label(ema, &self.state));
            let optimizer = self.optimizer.state(&self.layouts)?;
            archive.store.save(self.state.clone().into_checkpoint(model, ema, optimizer, score))?;
            tracing::info!(target: DETAILS, "saving the checkpoint of step {}", self.state.step);
        }
        self.last_save = Instant::now();
        Ok(())
    }

    /// Follows the last checkpoint, and can be repeated from it.
    pub fn finish(mut self, ending: Ending) -> Result<Outcome> {
        self.swap_averages()?;
        self.share_statistics()?;
        self.export(MODEL_LAST)?;
        let mut evaluations = self.state.evaluations.clone();
        if ending != Ending::Interrupted {
            if self.state.selection.best.is_none() {
                self.export(MODEL_BEST)?;
            }
            evaluations.extend(self.test()?);
        }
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

    /// Evaluates the test splits on the best weights, and then puts the present ones back.
    fn test(&mut self) -> Result<Vec<Row>> {
        if !self.splits.iter().any(|split| split.is_test) {
            return Ok(Vec::new());
        }
        let present = export_weights(self.task)?;
        self.wait_for_files()?;
        if self.folder.ranks().writes_run() {
            import_weights(self.task, &Weights::load(self.folder.path().join(MODEL_BEST))?)?;
        }
        broadcast(&*self.folder.collective, self.task, &self.layouts, |_| true)?;
        let rows = self.evaluate(true)?;
        import_weights(self.task, &present)?;
        Ok(rows)
    }

    fn evaluate(&mut self, tests: bool) -> Result<Vec<Row>> {
        let (step, epoch) = (self.state.step, self.state.epoch());
        let splits = self.splits.iter_mut().filter(|split| split.is_test == tests);
        splits
            .map(|s| s.evaluate(self.task, &self.folder, &mut self.audience, step, epoch))
            .collect()
    }

    fn export(&mut self, name: &str) -> Result<()> {
        if let Some(archive) = &mut self.archive {
            let weights = archive.label(export_weights(self.task)?, &self.state);
            archive.store.export(self.folder.path().join(name), weights)?;
        }
        Ok(())
    }

    fn wait_for_files(&mut self) -> Result<()> {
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
