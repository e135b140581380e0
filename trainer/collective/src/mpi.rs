//! The collective of a job on CPUs.
//!
//! MPI advances a transfer only while some thread is inside it. So a thread of our own sums the
//! gradient buckets, on a communicator of its own, while the caller goes on with the backward pass.
//! MPI also waits by spinning, which would take the core from this rank's computation and readers;
//! so every wait for another rank is a request that we poll, with growing pauses.

use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::collective::{CommunicatorCollectives, Root, SystemOperation};
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::request::{Request, Scope};
use mpi::topology::{Communicator, SimpleCommunicator};
use railkit_kernels::{Buffer, SpanMut};

use crate::watchdog::Watchdog;
use crate::{BoxError, Collective, Ranks};

/// Floats in one call. MPI counts in `i32`, and a piece this size stays in the cache.
const PIECE: usize = 1 << 18;
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
const FINISHED: &str = "the job has finished";

pub(crate) struct Mpi {
    ranks: Ranks,
    /// `None` once finished. Holding the lock keeps the calls of several threads apart.
    session: Mutex<Option<Session>>,
    /// Counts the starts and the ends of calls, so it is odd during one.
    turns: Arc<AtomicU64>,
}

struct Session {
    /// Dropping it finalises MPI, which waits for all ranks. A rank that fails must not.
    universe: std::mem::ManuallyDrop<Universe>,
    buckets: Sender<Buffer>,
    sums: Receiver<Result<Buffer, BoxError>>,
    in_flight: usize,
    reducer: JoinHandle<()>,
    watchdog: Watchdog,
}

impl Mpi {
    pub(crate) fn connect(timeout: Duration) -> Result<Self, BoxError> {
        let (universe, threading) = mpi::initialize_with_threading(Threading::Multiple)
            .ok_or("MPI was started before in this process")?;
        let universe = std::mem::ManuallyDrop::new(universe);
        if threading != Threading::Multiple {
            return Err("this MPI was built without MPI_THREAD_MULTIPLE".into());
        }
        let world = universe.world();
        let machine = world.split_shared(world.rank());
        let ranks = Ranks {
            rank: world.rank().try_into()?,
            world_size: world.size().try_into()?,
            local_rank: machine.rank().try_into()?,
            local_size: machine.size().try_into()?,
        };

        let ((buckets, to_sum), (summed, sums), (report, duplicated)) =
            (channel(), channel(), channel());
        let reducer = thread::Builder::new().name("all-reduce".into()).spawn(move || {
            let own = SimpleCommunicator::world().duplicate();
            let _ = report.send(());
            let mut scratch = vec![0.0; PIECE];
            for mut bucket in to_sum {
                let _ = summed.send(sum_bucket(&own, &mut bucket, &mut scratch).map(|()| bucket));
            }
        })?;
        // Duplicating is itself a collective call on the world, and must precede the next one.
        duplicated.recv()?;
        let turns = Arc::new(AtomicU64::new(0));
        let watched = turns.clone();
        let current_wait = move || Some(watched.load(Relaxed)).filter(|turn| turn % 2 == 1);
        let watchdog =
            Watchdog::start(timeout, current_wait, || None, move |cause| abort(ranks.rank, cause))?;
        let session = Session { universe, buckets, sums, in_flight: 0, reducer, watchdog };
        Ok(Self { ranks, session: Mutex::new(Some(session)), turns })
    }

    pub(crate) fn finish(&self) {
        let Some(Session { universe, buckets, reducer, watchdog, .. }) = self.lock().take() else {
            return;
        };
        self.turns.fetch_add(1, Relaxed);
        drop(buckets);
        let _ = reducer.join();
        wait(universe.world().immediate_barrier());
        drop(watchdog);
        drop(std::mem::ManuallyDrop::into_inner(universe));
    }

    fn lock(&self) -> MutexGuard<'_, Option<Session>> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(
        &self,
        call: impl FnOnce(&mut Session) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let mut session = self.lock();
        let session = session.as_mut().ok_or(FINISHED)?;
        self.turns.fetch_add(1, Relaxed);
        let result = call(session);
        self.turns.fetch_add(1, Relaxed);
        result
    }
}

impl Collective for Mpi {
    fn ranks(&self) -> Ranks {
        self.ranks
    }

    fn all_reduce(&self, values: SpanMut<'_>) -> Result<(), BoxError> {
        self.with(|session| {
            let world = session.universe.world();
            for piece in values.host::<f32>()?.chunks_mut(PIECE) {
                let own = piece.to_vec();
                mpi::request::scope(|scope| {
                    wait(world.immediate_all_reduce_into(
                        scope,
                        &own[..],
                        piece,
                        SystemOperation::sum(),
                    ));
                });
            }
            Ok(())
        })
    }

    fn broadcast(&self, values: SpanMut<'_>) -> Result<(), BoxError> {
        self.with(|session| {
            let (world, values) = (session.universe.world(), values.host::<f32>()?);
            wait(world.immediate_barrier());
            values
                .chunks_mut(PIECE)
                .for_each(|piece| world.process_at_rank(0).broadcast_into(piece));
            Ok(())
        })
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, BoxError> {
        self.with(|session| {
            let world = session.universe.world();
            let (own, mut lengths) = (bytes.len() as u64, vec![0u64; self.ranks.world_size]);
            mpi::request::scope(|scope| {
                wait(world.immediate_all_gather_into(scope, &own, &mut lengths[..]))
            });
            let total: u64 = lengths.iter().sum();
            if total > i32::MAX as u64 {
                return Err(
                    format!("the ranks have {total} bytes to gather, and MPI takes 2 GiB").into()
                );
            }
            let counts: Vec<i32> = lengths.iter().map(|&length| length as i32).collect();
            let starts: Vec<i32> = counts
                .iter()
                .scan(0, |end, count| Some(std::mem::replace(end, *end + count)))
                .collect();
            // Empty slices can have the address 1, which Open MPI takes for MPI_IN_PLACE.
            let (mut all, spare) = (vec![0u8; total.max(1) as usize], [0u8]);
            let bytes = if bytes.is_empty() { &spare[..0] } else { bytes };
            world.all_gather_varcount_into(
                bytes,
                &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]),
            );
            let part =
                |(&start, &count): (&i32, &i32)| all[start as usize..][..count as usize].to_vec();
            Ok(starts.iter().zip(&counts).map(part).collect())
        })
    }

    fn start_all_reduce(&self, bucket: Buffer) -> Result<(), BoxError> {
        self.with(|session| {
            session.buckets.send(bucket)?;
            session.in_flight += 1;
            Ok(())
        })
    }

    fn finish_all_reduces(&self) -> Result<Vec<Buffer>, BoxError> {
        self.with(|session| {
            let sums: Vec<_> =
                (0..std::mem::take(&mut session.in_flight)).map(|_| session.sums.recv()?).collect();
            sums.into_iter().collect()
        })
    }

    fn abort(&self, cause: &str) {
        abort(self.ranks.rank, cause);
    }
}

fn abort(rank: usize, cause: &str) {
    // No lock: another thread may hold it while it waits for a rank that will never answer.
    if mpi::environment::is_finalized() {
        return;
    }
    // The process ends here, so no caller can print the cause. One write keeps ranks' lines whole.
    let is_harmless = |letter: char| letter == '\n' || !letter.is_control();
    let cause = cause.replace(|letter| !is_harmless(letter), "\u{fffd}");
    let _ = std::io::stderr().write_all(format!("error: rank {rank}: {cause}\n").as_bytes());
    SimpleCommunicator::world().abort(1)
}

/// The blocking call has MPI's fastest algorithms, and spins little once all ranks have arrived.
fn sum_bucket(
    ranks: &SimpleCommunicator,
    bucket: &mut Buffer,
    scratch: &mut [f32],
) -> Result<(), BoxError> {
    let values = bucket.span_mut().host::<f32>()?;
    wait(ranks.immediate_barrier());
    for piece in values.chunks_mut(scratch.len()) {
        let sum = &mut scratch[..piece.len()];
        ranks.all_reduce_into(piece, sum, SystemOperation::sum());
        piece.copy_from_slice(sum);
    }
    Ok(())
}

/// Pauses for a sixteenth of the time waited so far, which bounds both the delay and the waste.
fn wait<'a, D: ?Sized, S: Scope<'a>>(mut request: Request<'a, D, S>) {
    let start = Instant::now();
    while let Err(pending) = request.test() {
        request = pending;
        match start.elapsed() / 16 {
            // The system cannot sleep for less.
            pause if pause < Duration::from_micros(50) => thread::yield_now(),
            pause => thread::sleep(pause.min(LONGEST_PAUSE)),
        }
    }
}
