//! Threads that help their caller with one stage of work after another.
//!
//! A stage takes microseconds, and a thread that shares its core with another process may be away for
//! milliseconds. So the caller waits only for the helpers that have joined the stage, and no thread
//! yields, which would hand that process a whole time slice. General pools do both.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long a thread spins before it sleeps: longer than a task and the serial work between stages.
/// Waking a thread takes about as long as a small operation.
const PATIENCE: Duration = Duration::from_micros(400);

/// No value behind these locks holds an invariant that a panic could break.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a value on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Padded<T>(pub T);

struct Stage<'a> {
    threads: usize,
    work: &'a (dyn Fn(usize) + Sync),
}

#[derive(Default)]
struct Board {
    /// Counts up as stages open and close, so it is odd while one is open.
    round: Padded<AtomicUsize>,
    /// Valid for a helper that has joined, and has then seen its round still open.
    stage: AtomicPtr<Stage<'static>>,
    joined: Padded<AtomicUsize>,
    caller_sleeps: AtomicBool,
    /// A helper's panic, for the caller to pass on. It is also the lock of `left`.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    left: Condvar,
    is_dismissed: AtomicBool,
}

pub(super) struct ThreadPool {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
    /// Held by the caller whose stage is open.
    turn: Mutex<()>,
}

/// Whether `is_done` came true within [`PATIENCE`].
fn spin_until(mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

impl ThreadPool {
    pub(super) fn new(helpers: usize) -> std::io::Result<Self> {
        let mut pool = Self { board: Arc::default(), helpers: Vec::new(), turn: Mutex::default() };
        for thread in 1..=helpers {
            let (board, named) =
                (pool.board.clone(), thread::Builder::new().name(format!("kernels-{thread}")));
            pool.helpers.push(named.spawn(move || board.help(thread))?);
        }
        Ok(pool)
    }

    /// Calls `work(0)`, and `work(thread)` on each helper below `threads` that turns up before that
    /// has returned. So `work(0)` must be able to do everything.
    pub(super) fn run(&self, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        let _turn = match self.turn.try_lock() {
            Ok(turn) => turn,
            Err(TryLockError::Poisoned(turn)) => turn.into_inner(),
            Err(TryLockError::WouldBlock) => return work(0),
        };
        let (board, stage) = (&*self.board, Stage { threads, work });
        board.stage.store(std::ptr::from_ref(&stage).cast_mut().cast(), SeqCst);
        board.round.0.fetch_add(1, SeqCst);
        self.helpers.iter().take(threads - 1).for_each(|helper| helper.thread().unpark());
        let own = catch_unwind(AssertUnwindSafe(|| work(0)));
        board.round.0.fetch_add(1, SeqCst);

        let is_alone = || board.joined.0.load(SeqCst) == 0;
        if !spin_until(is_alone) {
            board.caller_sleeps.store(true, SeqCst);
            drop(board.left.wait_while(lock(&board.panic), |_| !is_alone()));
            board.caller_sleeps.store(false, SeqCst);
        }
        let of_helper = lock(&board.panic).take();
        if let Some(panic) = own.err().or(of_helper) {
            resume_unwind(panic);
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.board.is_dismissed.store(true, SeqCst);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}

impl Board {
    fn help(&self, thread: usize) {
        let (mut round, mut was_needed) = (0, false);
        while !self.is_dismissed.load(SeqCst) {
            let last = round;
            let mut has_opened = || {
                round = self.round.0.load(SeqCst);
                round != last && round % 2 == 1
            };
            // One that the last stage had no use for leaves its core to others.
            if !(has_opened() || was_needed && spin_until(has_opened)) {
                thread::park();
                (round, was_needed) = (last, true);
                continue;
            }
            was_needed = self.join(round, thread);
        }
    }

    /// Works on the stage of `round` unless that has closed. `false` if it takes fewer threads.
    fn join(&self, round: usize, thread: usize) -> bool {
        let mut is_needed = true;
        self.joined.0.fetch_add(1, SeqCst);
        if self.round.0.load(SeqCst) == round {
            // SAFETY: the round was open after this thread joined. So its caller has yet to look at
            // `joined`, and keeps the stage alive until this thread has left.
            let stage = unsafe { &*self.stage.load(SeqCst) };
            is_needed = thread < stage.threads;
            if is_needed && let Err(panic) = catch_unwind(AssertUnwindSafe(|| (stage.work)(thread)))
            {
                *lock(&self.panic) = Some(panic);
            }
        }
        if self.joined.0.fetch_sub(1, SeqCst) == 1 && self.caller_sleeps.load(SeqCst) {
            drop(lock(&self.panic));
            self.left.notify_one();
        }
        is_needed
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn no_helper_outlasts_its_stage_and_each_task_runs_once() {
        let pool = ThreadPool::new(5).unwrap();
        let call = || {
            for stage in 0..2000 {
                let (threads, next, done) =
                    (2 + stage % 5, AtomicUsize::new(0), AtomicUsize::new(0));
                pool.run(threads, &|thread| {
                    assert!(thread < threads);
                    while next.fetch_add(1, SeqCst) < 20 {
                        if stage % 100 == 0 {
                            thread::sleep(PATIENCE * 2);
                        }
                        done.fetch_add(1, SeqCst);
                    }
                });
                assert_eq!(done.load(SeqCst), 20);
            }
        };
        thread::scope(|scope| [scope.spawn(call), scope.spawn(call)].map(|it| it.join().unwrap()));
    }

    #[test]
    fn a_panic_on_any_thread_reaches_the_caller_and_the_pool_goes_on() {
        let pool = ThreadPool::new(2).unwrap();
        for failing in 0..4 {
            let all = Barrier::new(3);
            let work = |thread: usize| {
                all.wait();
                assert_ne!(thread, failing);
            };
            assert_eq!(catch_unwind(AssertUnwindSafe(|| pool.run(3, &work))).is_err(), failing < 3);
        }
    }
}
