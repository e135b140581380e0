//! Checkpoints between steps, and the files and outcome at the end.

use std::time::Instant;

use super::Run;
use crate::state::{MODEL_BEST, MODEL_LAST, Position, Snapshot};
use crate::{DETAILS, Ending, IMPORTANT, Metadata, Outcome, Result, Task, export_weights};

impl<T: Task + ?Sized> Run<'_, '_, T> {
    /// Copies the state, and leaves the writing to the background.
    pub fn save(&mut self, score: Option<f64>) -> Result<()> {
        self.folder.check_held()?;
        if let Some(writer) = &mut self.writer {
            self.state.log_offset = self.observers.sync_log()?;
            let position = self.state.position();
            let Snapshot { model, ema, optimizer } =
                Snapshot::take(self.task, &self.layouts, &self.optimizer)?;
            let mut model = writer.label(model, position);
            let mut ema = ema.map(|ema| writer.label(ema, position));
            ema.as_mut().unwrap_or(&mut model).metadata.extend(self.state.present_metadata());
            let (now, first_stage) = (Snapshot { model, ema, optimizer }, self.first_stage.clone());
            writer.save(self.state.clone().into_checkpoint(now, first_stage, score))?;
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
        let skipped_steps = self.state.totals.skipped;
        let outcome = Outcome { ending, step, skipped_steps, best, evaluations };
        self.observers.finish(&outcome, &self.folder)?;
        Ok(outcome)
    }

    pub fn export(&mut self, name: &str, position: Position, metadata: Metadata) -> Result<()> {
        self.folder.check_held()?;
        if let Some(writer) = &mut self.writer {
            let mut weights = writer.label(export_weights(self.task)?, position);
            weights.metadata.extend(metadata);
            writer.store.export(self.folder.path().join(name), weights)?;
        }
        Ok(())
    }

    pub fn wait_for_files(&mut self) -> Result<()> {
        Ok(self.writer.iter_mut().try_for_each(|writer| writer.store.wait())?)
    }
}
