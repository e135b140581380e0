//! A run that evaluates every split once, and takes no step.

use super::ranks::{broadcast, check_agreement, ending_all_ranks};
use super::{Observers, Setup, Split};
use crate::gather::{all_succeed, of_rank_0};
use crate::log::LogOffset;
use crate::state::Position;
use crate::weights;
use crate::{Ending, Error, Model, Outcome, Result, import_weights};

impl<'a, T: Model + ?Sized> Setup<'a, T> {
    pub fn evaluate(mut self, task: &mut T) -> Result<Outcome> {
        let collective = &*self.folder.collective.clone();
        let mut position = Position::default();
        let prepare = || {
            if self.splits.is_empty() {
                return Err(Error::NothingToEvaluate);
            }
            let layouts = weights::layouts(task)?;
            let mut saved =
                self.folder.imported.take().map(|state| state.best_weights()).transpose()?;
            if let Some(resumed) = self.folder.resumed.take() {
                position = resumed.state.position();
                saved = resumed.now.ema.or(Some(resumed.now.model));
            }
            if let Some(saved) = saved {
                weights::check_fit(&layouts, &saved, true)?;
                import_weights(task, &saved)?;
            }
            let config = self.config.as_ref();
            Ok((layouts, Observers::new(self.hooks, &self.folder, LogOffset::END, config)?))
        };
        let (layouts, mut observers) = all_succeed(collective, prepare())?;
        check_agreement(collective, self.config.as_ref(), &layouts, &self.splits)?;

        ending_all_ranks(collective, || {
            let position = of_rank_0(collective, &position)?;
            broadcast(collective, task, &layouts, |_| true)?;
            let evaluate = |split: &mut Split<'a, T>| {
                let row = split.evaluate(task, &self.folder, &mut observers, position)?;
                observers.log(&row)?;
                split.keep(&self.folder, position)?;
                Ok(row)
            };
            let evaluations = self.splits.iter_mut().map(evaluate).collect::<Result<_>>()?;
            let (ending, step) = (Ending::Completed, position.step);
            let outcome = Outcome { ending, step, skipped_steps: 0, best: None, evaluations };
            observers.finish(&outcome, &self.folder)?;
            Ok(outcome)
        })
    }
}
