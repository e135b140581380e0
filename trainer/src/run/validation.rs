//! Evaluating the splits between steps, on the averaged weights.

use super::ranks::broadcast;
use super::splits::watched;
use super::{Run, SplitKind};
use crate::state::{MODEL_BEST, Position};
use crate::weights::borrow;
use crate::{Metadata, Result, Role, Row, Task};

impl<T: Task + ?Sized> Run<'_, '_, T> {
    pub fn validates(&self) -> bool {
        watched(&self.splits).is_some()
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
        let rows = self.evaluate(SplitKind::Validation, position)?;
        rows.iter().try_for_each(|row| self.observers.log(row))?;
        let warms_up = position.step <= self.warmup_steps;
        let scored = self.state.selection.update(&rows[0], &self.settings, warms_up)?;
        self.state.evaluators_metadata = self.evaluators_metadata();
        if scored.as_ref().is_some_and(|scored| scored.is_best) {
            self.export(MODEL_BEST, position, self.evaluators_metadata())?;
            self.keep(SplitKind::Validation, position)?;
            self.best_rows.clone_from(&rows);
        }
        self.state.evaluations = rows;
        self.swap_averages()?;
        Ok(scored.map(|scored| scored.score))
    }

    /// Evaluates the splits of one kind on the weights that the task holds.
    pub fn evaluate(&mut self, kind: SplitKind, at: Position) -> Result<Vec<Row>> {
        let splits = self.splits.iter_mut().filter(|split| split.kind == kind);
        splits.map(|s| s.evaluate(self.task, &self.folder, &mut self.observers, at)).collect()
    }

    /// Tells the evaluators of one kind that their latest evaluation is the run's result.
    pub fn keep(&mut self, kind: SplitKind, at: Position) -> Result<()> {
        let mut splits = self.splits.iter_mut().filter(|split| split.kind == kind);
        splits.try_for_each(|split| split.keep(&self.folder, at))
    }

    /// What rank 0's evaluator of the watched split says of the weights that it saw last.
    pub fn evaluators_metadata(&self) -> Metadata {
        watched(&self.splits).map(|split| split.evaluator.metadata()).unwrap_or_default()
    }

    pub fn swap_averages(&mut self) -> Result<()> {
        borrow(self.task, &self.layouts, |parameters| self.optimizer.swap_averages(parameters))
    }

    /// Without synchronised norms each rank has statistics of its own. Rank 0's are the model's.
    pub fn share_statistics(&mut self) -> Result<()> {
        broadcast(&*self.folder.collective, self.task, &self.layouts, |role| {
            role == Role::Statistic
        })
    }
}
