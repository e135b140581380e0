//! The collective of a job on GPUs.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use railkit_kernels::{Buffer, Communicator, CommunicatorId, DType, Device, SpanMut};

use crate::{BoxError, Collective, Ranks, rendezvous};

/// How long the ranks of a job may take to start.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Ranks may mix buckets with the other calls in different orders, so each kind has its own.
struct Communicators {
    in_line: Communicator,
    buckets: Communicator,
    /// A rank that fails leaves the cause here. NCCL has no way to tell the others.
    cause_file: PathBuf,
}

impl Communicators {
    fn abort(&self, cause: &str) {
        self.in_line.abort(cause);
        self.buckets.abort(cause);
    }

    fn failure(&self) -> Option<String> {
        let told = fs::read_to_string(&self.cause_file).ok().filter(|cause| !cause.is_empty());
        told.or_else(|| {
            Some(self.in_line.failure().or_else(|| self.buckets.failure())?.to_string())
        })
    }
}

pub(crate) struct Nccl {
    ranks: Ranks,
    device: Device,
    communicators: Arc<Communicators>,
    /// Dropping the sender ends the thread.
    watchdog: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Nccl {
    /// NCCL's ids travel `over` another backend if there is one, and otherwise through `folder`.
    pub(crate) fn connect(
        device: &Device,
        ranks: Ranks,
        over: Option<&dyn Collective>,
        folder: &Path,
    ) -> Result<Self, BoxError> {
        let mut ids = Vec::new();
        if ranks.rank == 0 {
            ids = [CommunicatorId::generate()?.0, CommunicatorId::generate()?.0].concat();
        }
        let ids = match over {
            Some(backend) => backend.all_gather(&ids)?.swap_remove(0),
            None => rendezvous::share(folder, ranks, &ids, START_TIMEOUT)?,
        };
        let (&[first, second], []) = ids.as_chunks() else {
            return Err("rank 0 sent damaged ids".into());
        };
        let join =
            |id| Communicator::join(device, CommunicatorId(id), ranks.rank, ranks.world_size);
        let cause_file = folder.join(format!(".failure-{:08x}", crc32c::crc32c(&ids)));
        let communicators =
            Arc::new(Communicators { in_line: join(first)?, buckets: join(second)?, cause_file });

        // A rank that waits for a lost one is stuck in the driver, so another thread must free it.
        let ((stop, stopped), watched) = (mpsc::channel(), communicators.clone());
        let watch = move || {
            while stopped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Some(cause) = watched.failure() {
                    return watched.abort(&cause);
                }
            }
        };
        let watchdog =
            Some((stop, thread::Builder::new().name("nccl watchdog".into()).spawn(watch)?));
        Ok(Self { ranks, device: device.clone(), communicators, watchdog })
    }

    /// Every rank's `bytes`, which are of one length, end to end.
    fn gather_equal(&self, bytes: &[u8]) -> Result<Vec<u8>, BoxError> {
        let own = self.device.upload(bytes)?;
        let mut all = self.device.zeros(DType::U8, bytes.len() * self.ranks.world_size)?;
        self.communicators.in_line.all_gather(own.span(), all.span_mut())?;
        Ok(self.device.download(&all)?)
    }
}

impl Collective for Nccl {
    fn ranks(&self) -> Ranks {
        self.ranks
    }

    fn all_reduce(&self, values: SpanMut<'_>) -> Result<(), BoxError> {
        Ok(self.communicators.in_line.all_reduce(values)?)
    }

    fn broadcast(&self, values: SpanMut<'_>) -> Result<(), BoxError> {
        Ok(self.communicators.in_line.broadcast(values)?)
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, BoxError> {
        let lengths = self.gather_equal(&bytes.len().to_le_bytes())?;
        let lengths = lengths.as_chunks().0.iter().copied().map(usize::from_le_bytes);
        // Few different sizes keep the device's memory reusable.
        let room = lengths.clone().max().unwrap_or(0).next_power_of_two();
        let mut padded = bytes.to_vec();
        padded.resize(room, 0);
        let all = self.gather_equal(&padded)?;
        Ok(all.chunks(room).zip(lengths).map(|(part, length)| part[..length].to_vec()).collect())
    }

    fn start_all_reduce(&self, bucket: Buffer) -> Result<(), BoxError> {
        Ok(self.communicators.buckets.start_all_reduce(bucket)?)
    }

    fn finish_all_reduces(&self) -> Result<Vec<Buffer>, BoxError> {
        Ok(self.communicators.buckets.finish_all_reduces()?)
    }

    fn abort(&self, cause: &str) {
        let cause = format!("rank {} failed: {cause}", self.ranks.rank);
        // The first cause stands. If the file cannot be written, the launcher ends the others.
        let _ = File::create_new(&self.communicators.cause_file)
            .and_then(|mut file| file.write_all(cause.as_bytes()));
        self.communicators.abort(&cause);
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        // The last wait for the other ranks needs the watchdog too.
        let _ = self.device.synchronise();
        if let Some((stop, thread)) = self.watchdog.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
