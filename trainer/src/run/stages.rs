//! D-FINE's two stages. The second, which has less augmentation, starts from the first's best state,
//! and starts from it again whenever it stops gaining. The rate and the data go on as they are.

use super::Run;
use super::ranks::broadcast;
use crate::state::{Snapshot, Stages};
use crate::{IMPORTANT, Result, Task};

impl<T: Task + ?Sized> Run<'_, '_, T> {
    /// The steps of the first stage, if the run has a second.
    fn first_stage_steps(&self) -> Option<u64> {
        let timeline = self.state.job.timeline;
        let steps = self.settings.second_stage_epoch?.saturating_mul(timeline.steps_per_epoch());
        (steps < timeline.steps()).then_some(steps)
    }

    /// Takes in an evaluation's `score`, of which higher is better.
    pub fn judge_stage(&mut self, score: f64) -> Result<()> {
        let (Some(first_stage), step) = (self.first_stage_steps(), self.state.step) else {
            return Ok(());
        };
        let to_beat = self.state.stages.and_then(|stages| stages.to_beat);
        if step <= first_stage && to_beat.is_none_or(|best| score >= best) {
            self.state.stages =
                Some(Stages { best_step: step, to_beat: Some(score), returns: false });
            if self.writer.is_some() {
                self.first_stage = Some(Snapshot::take(self.task, &self.layouts, &self.optimizer)?);
            }
        } else if let Some(stages) = self.state.stages.as_mut().filter(|_| step > first_stage) {
            let gains = to_beat.is_none_or(|best| score > best);
            (stages.to_beat, stages.returns) = (gains.then_some(score), !gains);
        }
        Ok(())
    }

    pub fn return_to_first_stage_if_due(&mut self) -> Result<()> {
        let (first_stage, step) = (self.first_stage_steps(), self.state.step);
        let Some(stages) = self.state.stages.as_mut().filter(|_| first_stage.is_some()) else {
            return Ok(());
        };
        if !std::mem::take(&mut stages.returns) && Some(step) != first_stage {
            return Ok(());
        }
        let (best_step, collective) = (stages.best_step, &*self.folder.collective);
        let epoch = self.state.job.timeline.epoch_of(best_step - 1) + 1;
        tracing::info!(target: IMPORTANT, "second stage: going on from the first stage's best, of epoch {epoch}");
        if let Some(best) = &self.first_stage {
            best.restore(self.task, &self.layouts, &mut self.optimizer, best_step)?;
            self.optimizer.delay_average(step.saturating_sub(best_step) as i64);
        }
        if collective.ranks().world_size > 1 {
            broadcast(collective, self.task, &self.layouts, |_| true)?;
            self.optimizer.broadcast(collective)?;
        }
        Ok(())
    }
}
