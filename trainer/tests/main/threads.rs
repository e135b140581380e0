//! A collective whose ranks are threads, so that the loop's side of it is tested without MPI.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use railkit_trainer::kernels::{Buffer, SpanMut};
use railkit_trainer::{BoxError, Collective, Ranks};

/// A rank's bytes, or the cause of its abort.
type Message = Result<Vec<u8>, String>;

pub struct Thread {
    ranks: Ranks,
    to: Vec<Sender<Message>>,
    from: Mutex<Vec<Receiver<Message>>>,
    in_flight: Mutex<Vec<Buffer>>,
    pub buckets_started: AtomicUsize,
}

/// Runs `work` on `world_size` ranks and returns their results.
pub fn on_ranks<R: Send>(world_size: usize, work: impl Fn(Arc<Thread>) -> R + Sync) -> Vec<R> {
    let mut senders: Vec<Vec<_>> = (0..world_size).map(|_| Vec::new()).collect();
    let mut inbox = |_| {
        let connect = |sender: &mut Vec<_>| {
            let (to, from) = channel();
            sender.push(to);
            from
        };
        senders.iter_mut().map(connect).collect::<Vec<_>>()
    };
    let inboxes: Vec<_> = (0..world_size).map(&mut inbox).collect();
    thread::scope(|scope| {
        let work = &work;
        let spawn = |(rank, (to, from))| {
            let ranks = Ranks { rank, world_size, local_rank: rank, local_size: world_size };
            let (from, in_flight, buckets_started) = (Mutex::new(from), Mutex::default(), 0.into());
            scope.spawn(move || {
                work(Arc::new(Thread { ranks, to, from, in_flight, buckets_started }))
            })
        };
        let threads: Vec<_> = senders.into_iter().zip(inboxes).enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

impl Thread {
    fn send(&self, message: Message) {
        // A rank that has left needs no more messages.
        self.to.iter().for_each(|to| drop(to.send(message.clone())));
    }

    /// Replaces `values` by the sum of those of the first `ranks` ranks.
    fn sum(&self, values: SpanMut, ranks: usize) -> Result<(), BoxError> {
        let values = values.host::<f32>()?;
        let all = self.all_gather(bytemuck::cast_slice(values))?;
        values.copy_from_slice(bytemuck::try_cast_slice(&all[0]).map_err(|e| e.to_string())?);
        for other in &all[1..ranks] {
            let other: &[f32] = bytemuck::cast_slice(other);
            values.iter_mut().zip(other).for_each(|(sum, value)| *sum += value);
        }
        Ok(())
    }
}

impl Collective for Thread {
    fn ranks(&self) -> Ranks {
        self.ranks
    }

    fn all_reduce(&self, values: SpanMut) -> Result<(), BoxError> {
        self.sum(values, self.ranks.world_size)
    }

    fn broadcast(&self, values: SpanMut) -> Result<(), BoxError> {
        self.sum(values, 1)
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, BoxError> {
        self.send(Ok(bytes.to_vec()));
        self.from.lock().unwrap().iter().map(|from| Ok(from.recv()??)).collect()
    }

    fn start_all_reduce(&self, bucket: Buffer) -> Result<(), BoxError> {
        self.buckets_started.fetch_add(1, Ordering::Relaxed);
        self.in_flight.lock().unwrap().push(bucket);
        Ok(())
    }

    fn finish_all_reduces(&self) -> Result<Vec<Buffer>, BoxError> {
        let mut buckets = std::mem::take(&mut *self.in_flight.lock().unwrap());
        buckets.iter_mut().try_for_each(|bucket| self.all_reduce(bucket.span_mut()))?;
        Ok(buckets)
    }

    fn abort(&self, cause: &str) {
        self.send(Err(cause.to_owned()));
    }
}
