//! Worker threads that prepare steps ahead of the caller, who receives them in order.
//!
//! Workers claim steps in order, and a claim is always granted when nothing is outstanding. Every
//! claimed step gets a result, even from a panic. So the step that the caller waits for always comes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use super::guard;
use crate::{Batch, Error, Settings};

const WORKER_LIMIT: usize = 256;

pub(super) type BatchResult<B> = Result<Option<Batch<B>>, Error>;
/// Builds a step unless told to stop, and tells the bytes that the result holds.
pub(super) type Job<B> = dyn Fn(u64, &AtomicBool) -> (BatchResult<B>, u64) + Send + Sync;

/// The batches of a range of steps, in order. It ends after the first error.
///
/// Dropping it stops the workers, and waits until each has finished the sample in its hands.
pub struct Batches<B> {
    queue: Arc<Queue<B>>,
    workers: Vec<JoinHandle<()>>,
    steps: Range<u64>,
}

struct Queue<B> {
    job: Box<Job<B>>,
    state: Mutex<State<B>>,
    changed: Condvar,
    stop: AtomicBool,
    bufsize: u64,
    memsize: Option<u64>,
}

struct State<B> {
    unclaimed: Range<u64>,
    /// Steps that are claimed and not yet handed to the caller.
    outstanding: u64,
    ready: BTreeMap<u64, BatchResult<B>>,
    largest_batch: Option<u64>,
}

impl<B: Send + 'static> Batches<B> {
    pub(super) fn start(job: Box<Job<B>>, steps: Range<u64>, settings: &Settings) -> Self {
        let workers = settings.workers.min(WORKER_LIMIT);
        if workers < settings.workers {
            tracing::warn!(
                "reading with {workers} workers, which is the most, not {}",
                settings.workers
            );
        }
        let bufsize = settings.bufsize.unwrap_or(2 * workers).max(1) as u64;
        let state = State {
            unclaimed: steps.clone(),
            outstanding: 0,
            ready: BTreeMap::new(),
            largest_batch: None,
        };
        let queue = Arc::new(Queue {
            job,
            state: Mutex::new(state),
            changed: Condvar::new(),
            stop: AtomicBool::new(false),
            bufsize,
            memsize: settings.memsize,
        });
        let useful = (workers as u64).min(bufsize).min(steps.end.saturating_sub(steps.start));
        // The batches are the same with fewer threads than asked for, or with none.
        let spawn = |n| {
            let queue = queue.clone();
            let worker =
                thread::Builder::new().name(format!("reader-{n}")).spawn(move || queue.work());
            worker
                .inspect_err(|error| tracing::warn!("reading with {n} workers only: {error}"))
                .ok()
        };
        Self { workers: (0..useful).map_while(spawn).collect(), queue, steps }
    }
}

impl<B> Iterator for Batches<B> {
    type Item = Result<Batch<B>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let step = self.steps.next()?;
            let outcome = if self.workers.is_empty() {
                self.queue.run(step).0
            } else {
                self.queue.take(step)
            };
            if outcome.is_err() {
                self.steps = 0..0;
                self.queue.close();
            }
            if let Some(item) = outcome.transpose() {
                return Some(item);
            }
        }
    }
}

impl<B> Drop for Batches<B> {
    fn drop(&mut self) {
        self.queue.close();
        for worker in self.workers.drain(..) {
            // Panics of a job were caught and reported as its result.
            let _ = worker.join();
        }
    }
}

impl<B> Queue<B> {
    fn work(&self) {
        while let Some(step) = self.claim() {
            let (outcome, bytes) = self.run(step);
            let mut state = self.lock();
            state.largest_batch = state.largest_batch.max(Some(bytes));
            state.ready.insert(step, outcome);
            self.changed.notify_all();
        }
    }

    fn run(&self, step: u64) -> (BatchResult<B>, u64) {
        guard(|| Ok((self.job)(step, &self.stop)))
            .unwrap_or_else(|cause| (Err(Error::Worker { step, cause }), 0))
    }

    fn claim(&self) -> Option<u64> {
        let mut state = self.wait_until(|state| state.unclaimed.is_empty() || self.has_room(state));
        let step = state.unclaimed.next()?;
        state.outstanding += 1;
        Some(step)
    }

    fn has_room(&self, state: &State<B>) -> bool {
        let wanted = state.outstanding + 1;
        let fits = |memsize| {
            state.largest_batch.is_some_and(|bytes| bytes.saturating_mul(wanted) <= memsize)
        };
        wanted == 1 || (wanted <= self.bufsize && self.memsize.is_none_or(fits))
    }

    fn take(&self, step: u64) -> BatchResult<B> {
        let mut state = self.wait_until(|state| state.ready.contains_key(&step));
        state.outstanding -= 1;
        self.changed.notify_all();
        state.ready.remove(&step).unwrap_or(Ok(None))
    }

    fn close(&self) {
        self.stop.store(true, Ordering::Relaxed);
        self.lock().unclaimed = 0..0;
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State<B>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(&self, done: impl Fn(&State<B>) -> bool) -> MutexGuard<'_, State<B>> {
        self.changed
            .wait_while(self.lock(), |state| !done(state))
            .unwrap_or_else(PoisonError::into_inner)
    }
}
