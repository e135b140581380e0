//! Where a run's results go: to the hooks and the log on every rank, and to files on rank 0.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Goal, Retention, State, Store, Weights};
use serde_json::Value;

use crate::collective::gather;
use crate::folder::{CHECKPOINTS, UNSAVED};
use crate::journal::{Bookmark, Journal};
use crate::state::Position;
use crate::{
    DETAILS, Error, Event, Flow, Hook, IMPORTANT, Outcome, Result, Row, RunFolder, Settings,
};

const WANDB_SCRIPT: &str = "wandb_upload.py";

/// The hooks, the log and the journal.
pub(crate) struct Audience<'a> {
    hooks: Vec<Box<dyn Hook + 'a>>,
    journal: Option<Journal>,
    pub wants_interrupt: bool,
}

impl<'a> Audience<'a> {
    pub fn new(hooks: Vec<Box<dyn Hook + 'a>>, folder: &RunFolder, kept: Bookmark) -> Result<Self> {
        let journal = folder.ranks().writes_run().then(|| Journal::open(folder.path(), kept));
        Ok(Self { hooks, journal: journal.transpose()?, wants_interrupt: false })
    }

    pub fn tell(&mut self, event: Event<'_>) -> Result<()> {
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
        self.journal.iter_mut().try_for_each(|journal| journal.write(row))?;
        self.tell(Event::Logged(row))
    }

    /// A launcher may kill the job as soon as one rank leaves it, so all wait for rank 0's hooks.
    pub fn finish(&mut self, outcome: &Outcome, folder: &RunFolder) -> Result<()> {
        folder.check_held()?;
        self.tell(Event::Finished { outcome, folder: folder.path() })?;
        gather(&*folder.collective, &()).map(drop)
    }

    pub fn bookmark(&mut self) -> Result<Bookmark> {
        self.journal.as_mut().map_or(Ok(Bookmark::default()), Journal::bookmark)
    }
}

/// Rank 0's writer of checkpoints and weights files.
pub(crate) struct Archive {
    pub store: Store,
    metadata: BTreeMap<String, String>,
    /// The mark of a run without a checkpoint, while it is there.
    unsaved: Option<PathBuf>,
}

impl Archive {
    pub fn open(
        folder: &Path,
        settings: &Settings,
        metadata: BTreeMap<String, String>,
        is_fresh: bool,
    ) -> Result<Self> {
        let mark = folder.join(UNSAVED);
        if is_fresh {
            fs::write(&mark, "").map_err(Error::io("write", &mark))?;
        }
        let retention = Retention::last(settings.keep_last).best(settings.keep_best, Goal::Max);
        let store = Store::open(folder.join(CHECKPOINTS), retention)?;
        Ok(Self { store, metadata, unsaved: mark.exists().then_some(mark) })
    }

    pub fn save(&mut self, checkpoint: State) -> Result<()> {
        self.store.save(checkpoint)?;
        if let Some(mark) = self.unsaved.take() {
            self.store.wait()?;
            fs::remove_file(&mark).map_err(Error::io("remove", &mark))?;
        }
        Ok(())
    }

    /// Adds the metadata. None of it depends on time or on the run's interruptions.
    pub fn label(&self, mut weights: Weights, position: Position) -> Weights {
        weights.metadata.clone_from(&self.metadata);
        weights.metadata.extend(position.to_metadata());
        weights
    }
}

/// Logs each value of `config` under its dotted key.
pub(crate) fn log_arguments(path: &str, config: &Value) {
    match config {
        Value::Object(entries) if !entries.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, value) in entries {
                log_arguments(&format!("{path}{dot}{}", key.escape_debug()), value);
            }
        }
        value => tracing::info!(target: DETAILS, "{path} = {value}"),
    }
}

/// W&B's only documented way in is its Python client, whose `wandb sync` has stopped reading
/// TensorBoard files, so the run gets a script that calls it.
pub(crate) fn offer_wandb_upload(folder: &RunFolder) -> Result<()> {
    folder.write(WANDB_SCRIPT, include_bytes!("wandb_upload.py"))?;
    if folder.ranks().writes_run() {
        tracing::info!(
            target: IMPORTANT,
            "use_wandb: nothing is sent by itself. After `pip install wandb` and `wandb login`, \
             run this script with Python, during or after training: {}",
            folder.path().join(WANDB_SCRIPT).display()
        );
    }
    Ok(())
}
