//! A named evaluator, and one evaluation as all ranks see it.

use crate::record::Audience;
use crate::{Error, Evaluation, Evaluator, Event, Result, Row, RunFolder, collective};

pub(crate) struct Split<'a, T: ?Sized> {
    pub name: String,
    pub is_test: bool,
    evaluator: Box<dyn Evaluator<T> + 'a>,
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

    /// Evaluates the task as it is, and logs rank 0's row on every rank.
    pub fn evaluate(
        &mut self,
        task: &mut T,
        folder: &RunFolder,
        audience: &mut Audience<'_>,
        step: u64,
        epoch: u64,
    ) -> Result<Row> {
        let (split, collective) = (&self.name[..], &*folder.collective);
        audience.tell(Event::Evaluating { split })?;
        let folder = folder.ranks().writes_run().then(|| folder.path());
        let occasion = Evaluation { split, is_test: self.is_test, epoch, step, folder, collective };
        let values = (self.evaluator.evaluate(task, &occasion))
            .map_err(|source| Error::Evaluator { split: split.to_owned(), source })?;
        // As bits, since JSON has no infinity.
        let bits: Vec<_> =
            values.into_iter().map(|(name, value)| (name, value.to_bits())).collect();
        let bits = collective::gather(collective, &bits)?.swap_remove(0);
        let values = bits.into_iter().map(|(name, bits)| (name, f64::from_bits(bits))).collect();
        let row = Row { step, epoch, split: split.to_owned(), values };
        audience.log(&row)?;
        Ok(row)
    }
}
