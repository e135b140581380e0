//! A named evaluator, and one evaluation as all ranks see it.

use serde::Serialize;

use super::Observers;
use crate::gather::of_rank_0;
use crate::state::Position;
use crate::{Error, Evaluation, Evaluator, Event, Result, Row, RunFolder};

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(crate) enum SplitKind {
    /// Evaluated between epochs.
    Validation,
    /// Evaluated once, on the best weights.
    Test,
}

pub(crate) struct Split<'a, T: ?Sized> {
    pub name: String,
    pub kind: SplitKind,
    pub evaluator: Box<dyn Evaluator<T> + 'a>,
}

/// The split whose metric picks the best model.
pub(super) fn watched<'s, 'a, T: ?Sized>(splits: &'s [Split<'a, T>]) -> Option<&'s Split<'a, T>> {
    splits.iter().find(|split| split.kind == SplitKind::Validation)
}

impl<T: ?Sized> Split<'_, T> {
    /// Refuses a `metric` that the evaluator is known not to report.
    pub fn check_reports(&self, metric: &String) -> Result<()> {
        match self.evaluator.metric_names() {
            Some(known) if !known.contains(metric) => Err(Error::UnknownMetric {
                metric: metric.clone(),
                split: self.name.clone(),
                known,
            }),
            _ => Ok(()),
        }
    }

    /// Evaluates the task as it is, and returns rank 0's row on every rank.
    pub fn evaluate(
        &mut self,
        task: &mut T,
        folder: &RunFolder,
        observers: &mut Observers<'_>,
        at: Position,
    ) -> Result<Row> {
        let split = &self.name;
        folder.check_held()?;
        observers.notify(Event::Evaluating { split })?;
        let values = (self.evaluator.evaluate(task, &evaluation(split, self.kind, folder, at)))
            .map_err(|source| Error::Evaluator { split: split.clone(), source })?;
        // As bits, since JSON has no infinity.
        let bits: Vec<_> =
            values.into_iter().map(|(name, value)| (name, value.to_bits())).collect();
        let bits = of_rank_0(&*folder.collective, &bits)?;
        let values = bits.into_iter().map(|(name, bits)| (name, f64::from_bits(bits))).collect();
        Ok(Row::new(at.step, at.epoch, split, values))
    }

    /// Tells the evaluator that its latest evaluation is the run's result.
    pub fn keep(&mut self, folder: &RunFolder, at: Position) -> Result<()> {
        folder.check_held()?;
        (self.evaluator.keep(&evaluation(&self.name, self.kind, folder, at)))
            .map_err(|source| Error::Evaluator { split: self.name.clone(), source })
    }
}

fn evaluation<'a>(
    split: &'a str,
    kind: SplitKind,
    folder: &'a RunFolder,
    Position { step, epoch }: Position,
) -> Evaluation<'a> {
    let (collective, writes) = (&*folder.collective, folder.ranks().writes_run());
    let is_test = kind == SplitKind::Test;
    Evaluation { split, is_test, epoch, step, folder: writes.then(|| folder.path()), collective }
}
