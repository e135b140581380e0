//! A folder of training states, written in the background.

mod layout;
mod retention;
mod state;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{fs, io, thread};

pub(crate) use self::layout::states;
pub use self::retention::Retention;
pub(crate) use self::retention::ranked;
pub use self::state::{Goal, Recovery, State, newest_intact};
pub(crate) use self::state::{MANIFEST, refuse_newer};
use crate::error::AtPath;
use crate::{Result, Weights, durable, log};

/// Enough for the end of an epoch (a state, the best and the last weights), and a bound on memory if the disk lags.
const WAITING_JOBS: usize = 3;

enum Job {
    Save(State),
    Export(PathBuf, Weights),
}

/// Writes [`State`]s and weights on a thread of its own, in the order given, and removes the states no longer wanted.
///
/// A failed write comes back from the next call, so end with [`wait`](Self::wait). A folder takes one store at a time.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    jobs: SyncSender<Job>,
    results: Receiver<Result<()>>,
    unanswered: usize,
}

impl Store {
    /// Creates the folder if need be, and cleans up after a writer that was killed.
    pub fn open(folder: impl AsRef<Path>, retention: Retention) -> Result<Self> {
        let folder = folder.as_ref().to_owned();
        fs::create_dir_all(&folder)
            .and_then(|()| durable::sync_folder(durable::parent(&folder)))
            .writing(&folder)?;
        layout::tidy(&folder).writing(&folder)?;
        let (jobs, queue) = mpsc::sync_channel(WAITING_JOBS);
        let (answers, results) = mpsc::channel();
        let root = folder.clone();
        let write = move |job| match job {
            Job::Save(state) => state
                .write(&root, retention.goal())
                .and_then(|()| retention.apply(&root, state.step)),
            Job::Export(path, weights) => weights.save(path),
        };
        let worker = move || queue.into_iter().try_for_each(|job| answers.send(write(job)).ok());
        thread::Builder::new().name("checkpoint".into()).spawn(worker).writing(&folder)?;
        Ok(Self { folder, jobs, results, unanswered: 0 })
    }

    /// Queues a state, which replaces any of the same step, unless that has a newer format.
    /// It appears whole or not at all.
    ///
    /// An error is that of an earlier write; this one is queued all the same.
    pub fn save(&mut self, state: State) -> Result<()> {
        self.queue(Job::Save(state))
    }

    /// Queues [`Weights::save`] to any path, such as that of the best model. Errors are as for [`save`](Self::save).
    pub fn export(&mut self, path: impl Into<PathBuf>, weights: Weights) -> Result<()> {
        self.queue(Job::Export(path.into(), weights))
    }

    /// Returns once everything queued is on disk, or with the first failure.
    pub fn wait(&mut self) -> Result<()> {
        let results: Vec<_> = self.results.iter().take(self.unanswered).collect();
        let lost = std::mem::take(&mut self.unanswered) > results.len();
        first_failure(results)?;
        if lost { self.writer_ended() } else { Ok(()) }
    }

    fn queue(&mut self, job: Job) -> Result<()> {
        let earlier: Vec<_> = self.results.try_iter().collect();
        self.unanswered -= earlier.len();
        self.jobs.send(job).or_else(|_| self.writer_ended())?;
        self.unanswered += 1;
        first_failure(earlier)
    }

    fn writer_ended(&self) -> Result<()> {
        Err(io::Error::other("the writing thread has ended")).writing(&self.folder)
    }
}

fn first_failure(results: Vec<Result<()>>) -> Result<()> {
    let mut failures = results.into_iter().filter_map(Result::err);
    let first = failures.next();
    failures.for_each(|error| log::error(&error));
    first.map_or(Ok(()), Err)
}

/// Finishes the queued writes. Their failure can only be logged here.
impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.wait() {
            log::error(&error);
        }
    }
}
