//! What a training loop asks of a backend such as MPI or NCCL.

use std::sync::{Mutex, PoisonError};

use railkit_kernels::{Buffer, SpanMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a call failed, in the backend's own words. A caller may implement [`Collective`] too.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A process's place in the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranks {
    /// This process, from 0.
    pub rank: usize,
    /// The number of processes.
    pub world_size: usize,
    /// This process among those of its machine, from 0.
    pub local_rank: usize,
    /// The number of processes on this machine.
    pub local_size: usize,
}

impl Ranks {
    /// The only process of a job.
    pub const ALONE: Self = Self { rank: 0, world_size: 1, local_rank: 0, local_size: 1 };

    /// Whether this process writes checkpoints, metrics and reports.
    pub fn writes_run(&self) -> bool {
        self.rank == 0
    }

    /// Whether this process speaks for its machine on the console.
    pub fn owns_console(&self) -> bool {
        self.local_rank == 0
    }
}

/// Communication between the ranks of a job.
///
/// Every rank makes the same calls in the same order. Spans and buffers hold `f32` on the
/// model's device, and a sum gives every rank the same bits. On a GPU, calls are ordered with the
/// device's stream, and only [`all_gather`](Self::all_gather) makes the host wait.
pub trait Collective: Send + Sync {
    /// This process's place in the job.
    fn ranks(&self) -> Ranks;

    /// Replaces `values` by their sum over the ranks. It may be called while buckets are in flight.
    fn all_reduce(&self, values: SpanMut<'_>) -> Result<(), BoxError>;

    /// Replaces `values` by rank 0's.
    fn broadcast(&self, values: SpanMut<'_>) -> Result<(), BoxError>;

    /// Every rank's `bytes`, of any length, in the order of the ranks.
    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, BoxError>;

    /// Starts to sum `bucket` over the ranks, while the caller goes on computing.
    fn start_all_reduce(&self, bucket: Buffer) -> Result<(), BoxError>;

    /// Gives back the summed buckets, in the order in which they were started.
    fn finish_all_reduces(&self) -> Result<Vec<Buffer>, BoxError>;

    /// Ends the other ranks, which may be waiting for this one, because of `cause`.
    /// It may end this process too.
    fn abort(&self, cause: &str);
}

/// The collective of a job with one process.
#[derive(Default)]
pub struct SingleProcess {
    started: Mutex<Vec<Buffer>>,
}

impl Collective for SingleProcess {
    fn ranks(&self) -> Ranks {
        Ranks::ALONE
    }

    fn all_reduce(&self, _: SpanMut<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn broadcast(&self, _: SpanMut<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, BoxError> {
        Ok(vec![bytes.to_vec()])
    }

    fn start_all_reduce(&self, bucket: Buffer) -> Result<(), BoxError> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner).push(bucket);
        Ok(())
    }

    fn finish_all_reduces(&self) -> Result<Vec<Buffer>, BoxError> {
        Ok(std::mem::take(&mut self.started.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn abort(&self, _: &str) {}
}

/// Every rank's `value`, in the order of the ranks. Values travel as JSON, which has no NaN.
pub fn gather<T: Serialize + DeserializeOwned>(
    collective: &dyn Collective,
    value: &T,
) -> Result<Vec<T>, BoxError> {
    let messages = collective.all_gather(&serde_json::to_vec(value)?)?;
    messages.iter().map(|message| Ok(serde_json::from_slice(message)?)).collect()
}
