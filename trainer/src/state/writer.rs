//! Writing checkpoints and weights files in the background.

use std::fs;
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Goal, Retention, State, Store, Weights};

use super::checkpoint::Position;
use super::folder::{CHECKPOINTS, UNSAVED_MARKER};
use crate::{Error, Metadata, Result, Settings};

/// Rank 0's writer of checkpoints and weights files.
pub(crate) struct CheckpointWriter {
    pub store: Store,
    metadata: Metadata,
    /// The mark of a run without a checkpoint, while it is there.
    unsaved: Option<PathBuf>,
}

impl CheckpointWriter {
    pub fn open(
        folder: &Path,
        settings: &Settings,
        metadata: Metadata,
        is_fresh: bool,
    ) -> Result<Self> {
        let mark = folder.join(UNSAVED_MARKER);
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
