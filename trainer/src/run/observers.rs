//! Where a run's results go: to the hooks and the log on every rank, and to files on rank 0.

use std::fmt::Write;

use crate::gather::gather;
use crate::log::{LogOffset, MetricsLog};
use crate::{DETAILS, Error, Event, Flow, Hook, Outcome, Result, Row, RunFolder};

/// The hooks, the log file, and on rank 0 `metrics.jsonl` and TensorBoard's events.
pub(crate) struct Observers<'a> {
    hooks: Vec<Box<dyn Hook + 'a>>,
    metrics_log: Option<MetricsLog>,
    pub wants_interrupt: bool,
}

impl<'a> Observers<'a> {
    pub fn new(
        hooks: Vec<Box<dyn Hook + 'a>>,
        folder: &RunFolder,
        kept: LogOffset,
        config: Option<&serde_json::Value>,
    ) -> Result<Self> {
        let metrics_log =
            folder.ranks().writes_run().then(|| MetricsLog::open(folder.path(), kept, config));
        Ok(Self { hooks, metrics_log: metrics_log.transpose()?, wants_interrupt: false })
    }

    pub fn notify(&mut self, event: Event<'_>) -> Result<()> {
        for hook in &mut self.hooks {
            self.wants_interrupt |= hook.on(&event).map_err(Error::Hook)? == Flow::Interrupt;
        }
        Ok(())
    }

    pub fn log(&mut self, row: &Row) -> Result<()> {
        let mut line = format!("{} epoch {} step {}", row.split, row.epoch, row.step);
        for (name, value) in &row.values {
            if ["step", "epoch", "split"].contains(&name.as_str()) {
                return Err(Error::ReservedName(name.clone()));
            }
            let _ = write!(line, "  {} {}", name.escape_debug(), *value as f32);
        }
        tracing::info!(target: DETAILS, "{line}");
        self.metrics_log.iter_mut().try_for_each(|metrics_log| metrics_log.write(row))?;
        self.notify(Event::Logged(row))
    }

    /// A launcher may kill the job as soon as one rank leaves it, so all wait for rank 0's hooks.
    pub fn finish(&mut self, outcome: &Outcome, folder: &RunFolder) -> Result<()> {
        folder.check_held()?;
        self.notify(Event::Finished { outcome, folder: folder.path() })?;
        gather(&*folder.collective, &()).map(drop)
    }

    pub fn sync_log(&mut self) -> Result<LogOffset> {
        self.metrics_log.as_mut().map_or(Ok(LogOffset::default()), MetricsLog::sync)
    }
}
