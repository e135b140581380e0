//! The run folder: who may write to it, and where a run starts from.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use railkit_checkpoint::{State, newest_intact, write_atomically};
use same_file::is_same_file;
use serde::{Deserialize, Serialize};

use super::checkpoint::Resumed;
use super::lock::Lock;
use super::torch::TorchState;
use crate::gather::{all_succeed, of_rank_0};
use crate::log::METRICS;
use crate::{Collective, Error, Metadata, Ranks, Result, SingleProcess};

pub(crate) const CHECKPOINTS: &str = "checkpoints";
pub(crate) const MODEL_BEST: &str = "model_best.safetensors";
pub(crate) const MODEL_LAST: &str = "model_last.safetensors";
/// Marks a run that has no checkpoint yet. After a crash it may start again over its own weights.
pub(crate) const UNSAVED_MARKER: &str = ".unsaved";

/// What a run does with what its folder already holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// Train from the first step, and refuse a folder that holds an earlier run.
    Fresh,
    /// Go on from the folder's newest intact checkpoint, or start afresh if there is none.
    Resume,
    /// Go on from this checkpoint, from the newest of this run folder, or from the `last.pth` of
    /// RT-DETR, D-FINE or DEIM.
    ResumeFrom(PathBuf),
    /// Only evaluate. An earlier run's weights and checkpoints stay, and rows are added to its own.
    Evaluate,
}

/// A folder that one job has to itself, and the ranks of that job.
///
/// Only rank 0 reads and writes the run, so the machines need not share a file system.
pub struct RunFolder {
    path: PathBuf,
    pub(crate) collective: Arc<dyn Collective>,
    /// On rank 0 only.
    pub(crate) resumed: Option<Resumed>,
    /// On rank 0 only.
    pub(crate) imported: Option<TorchState>,
    imports_state: bool,
    pub(crate) only_evaluates: bool,
    resumption: Option<Resumption>,
    /// On rank 0 only.
    lock: Option<Lock>,
}

/// What every rank knows of the checkpoint that a run goes on from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resumption {
    /// The samples in one of its batches, over all ranks. Divide it among the ranks to resume on
    /// another number of them.
    pub total_batch_size: usize,
    /// The number of ranks that it was trained on.
    pub world_size: usize,
    /// The metadata of its weights, with what [`Trainer::metadata`](crate::Trainer::metadata) added.
    pub metadata: Metadata,
}

impl RunFolder {
    /// Creates and locks the folder, and loads the checkpoint that `start` asks for.
    /// All ranks call this together, and all fail if rank 0 does.
    pub fn open(
        path: impl AsRef<Path>,
        start: Start,
        collective: Arc<dyn Collective>,
    ) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let claim = || {
            let (lock, imported) = (Lock::take(&path)?, find_import(&path, &start)?);
            let resumed = if imported.is_none() { find_start(&path, &start)? } else { None };
            Ok((Some(lock), resumed, imported))
        };
        let claimed =
            if collective.ranks().writes_run() { claim() } else { Ok((None, None, None)) };
        let (lock, resumed, imported) = all_succeed(&*collective, claimed)?;
        let resumption = resumed.as_ref().map(|resumed| Resumption {
            total_batch_size: resumed.state.job.total_batch_size,
            world_size: resumed.state.job.world_size,
            metadata: resumed.now.model.metadata.clone(),
        });
        Ok(Self {
            resumption: of_rank_0(&*collective, &resumption)?,
            imports_state: of_rank_0(&*collective, &imported.is_some())?,
            imported,
            only_evaluates: start == Start::Evaluate,
            lock,
            path,
            collective,
            resumed,
        })
    }

    /// [`Self::open`] for a job of one process.
    pub fn open_alone(path: impl AsRef<Path>, start: Start) -> Result<Self> {
        Self::open(path, start, Arc::new(SingleProcess::default()))
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// This process's place in the job.
    pub fn ranks(&self) -> Ranks {
        self.collective.ranks()
    }

    /// The checkpoint that is being resumed, or `None` if the run starts afresh.
    pub fn resumption(&self) -> Option<&Resumption> {
        self.resumption.as_ref()
    }

    /// Whether the run goes on from another framework's training state, which has its weights too.
    pub fn imports_state(&self) -> bool {
        self.imports_state
    }

    /// Rewrites the resumed checkpoint's config before it is compared with
    /// [`Trainer::config`](crate::Trainer::config). A program that now spells its config differently
    /// uses this, so that only real changes are reported.
    pub fn migrate_config(&mut self, migrate: impl FnOnce(&mut serde_json::Value)) {
        if let Some(resumed) = &mut self.resumed {
            migrate(&mut resumed.state.job.config);
        }
    }

    /// Fails if the folder was removed or replaced since it was opened.
    pub(crate) fn check_held(&self) -> Result<()> {
        self.lock.as_ref().map_or(Ok(()), Lock::check)
    }

    /// Opens this rank's `logs/rankN.log` for appending.
    pub fn open_log(&self) -> Result<File> {
        let folder = self.path.join("logs");
        fs::create_dir_all(&folder).map_err(Error::io("create", &folder))?;
        let path = folder.join(format!("rank{}.log", self.ranks().rank));
        File::options().create(true).append(true).open(&path).map_err(Error::io("open", &path))
    }

    /// On rank 0, replaces the file `name`, atomically. The other ranks do nothing.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        if self.ranks().writes_run() {
            self.check_held()?;
            write_atomically(self.path.join(name), bytes)?;
        }
        Ok(())
    }
}

fn find_import(folder: &Path, start: &Start) -> Result<Option<TorchState>> {
    let Start::ResumeFrom(source) = start else { return Ok(None) };
    match TorchState::open(source)? {
        Some(_) if holds_run(folder) => {
            Err(Error::WouldOverwrite { checkpoint: source.clone(), folder: folder.to_owned() })
        }
        state => Ok(state),
    }
}

fn find_start(folder: &Path, start: &Start) -> Result<Option<Resumed>> {
    match start {
        Start::Fresh if holds_run(folder) => Err(Error::Occupied(folder.to_owned())),
        Start::Fresh | Start::Evaluate => Ok(None),
        Start::Resume => match newest(&folder.join(CHECKPOINTS))? {
            None if holds_weights(folder) && !folder.join(UNSAVED_MARKER).exists() => {
                Err(Error::NoCheckpoint(folder.to_owned()))
            }
            found => found.map(|(path, state)| Resumed::read(path, state, true)).transpose(),
        },
        Start::ResumeFrom(source) => {
            let (checkpoint, state) = load(source)?;
            let own = newest_intact(folder.join(CHECKPOINTS))?.state;
            let is_own =
                own.is_some_and(|(own, _)| is_same_file(own, &checkpoint).unwrap_or(false));
            if !is_own && holds_run(folder) {
                return Err(Error::WouldOverwrite { checkpoint, folder: folder.to_owned() });
            }
            Resumed::read(checkpoint, state, is_own).map(Some)
        }
    }
}

fn holds_weights(folder: &Path) -> bool {
    [MODEL_BEST, MODEL_LAST].iter().any(|name| folder.join(name).exists())
}

pub(crate) fn holds_run(folder: &Path) -> bool {
    let has_content = |name| fs::metadata(folder.join(name)).is_ok_and(|file| file.len() > 0);
    [METRICS, MODEL_BEST, MODEL_LAST].into_iter().any(has_content)
        || fs::read_dir(folder.join(CHECKPOINTS)).is_ok_and(|mut states| states.next().is_some())
}

fn newest(store: &Path) -> Result<Option<(PathBuf, State)>> {
    let recovery = newest_intact(store)?;
    for damage in recovery.damaged {
        tracing::warn!("passing over a damaged checkpoint: {}", Error::from(damage).with_causes());
    }
    Ok(recovery.state)
}

/// Loads the checkpoint that `source` means: itself, a file in it, a run folder, that folder's
/// `checkpoints` or its last weights.
fn load(source: &Path) -> Result<(PathBuf, State)> {
    let refuse = |reason: &str| Error::NotResumable { path: source.into(), reason: reason.into() };
    let is_file = fs::metadata(source).map_err(Error::io("resume from", source))?.is_file();
    let folder = if is_file { source.with_file_name(".") } else { source.to_owned() };
    if folder.join("state.json").exists() {
        return Ok((folder.clone(), State::load(folder)?));
    }
    if is_file && !source.ends_with(MODEL_LAST) {
        return Err(refuse("it has no training state that railkit can go on from"));
    }
    let store = if folder.join(CHECKPOINTS).exists() { folder.join(CHECKPOINTS) } else { folder };
    newest(&store)?.ok_or_else(|| refuse("it holds no checkpoint"))
}
