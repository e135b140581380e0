//! A named evaluator, and one evaluation as all ranks see it.

use super::Observers;
use crate::gather::gather;
use crate::state::Position;
use crate::{Error, Evaluation, Evaluator, Event, Result, Row, RunFolder};

pub(crate) struct Split<'a, T: ?Sized> {
    pub name: String,
    pub is_test: bool,
    pub evaluator: Box<dyn Evaluator<T> + 'a>,
}

impl<'a, T: ?Sized> Split<'a, T> {
    pub fn new(name: String, is_test: bool, evaluator: Box<dyn Evaluator<T> + 'a>) -> Self {
        Self { name, is_test, evaluator }
    }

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
        let values = (self.evaluator.evaluate(task, &evaluation(split, self.is_test, folder, at)))
            .map_err(|source| Error::Evaluator { split: split.clone(), source })?;
        // As bits, since JSON has no infinity.
        let bits: Vec<_> =
            values.into_iter().map(|(name, value)| (name, value.to_bits())).collect();
        let bits = gather(&*folder.collective, &bits)?.swap_remove(0);
        let values = bits.into_iter().map(|(name, bits)| (name, f64::from_bits(bits))).collect();
        Ok(Row { step: at.step, epoch: at.epoch, split: split.clone(), values })
    }

    /// Tells the evaluator that its latest evaluation, which gave `row`, is the run's result.
    pub fn keep(&mut self, folder: &RunFolder, row: &Row) -> Result<()> {
        folder.check_held()?;
        let at = Position { step: row.step, epoch: row.epoch };
        (self.evaluator.keep(&evaluation(&self.name, self.is_test, folder, at)))
            .map_err(|source| Error::Evaluator { split: self.name.clone(), source })
    }
}

fn evaluation<'a>(
    split: &'a str,
    is_test: bool,
    folder: &'a RunFolder,
    Position { step, epoch }: Position,
) -> Evaluation<'a> {
    let (collective, writes) = (&*folder.collective, folder.ranks().writes_run());
    Evaluation { split, is_test, epoch, step, folder: writes.then(|| folder.path()), collective }
}
