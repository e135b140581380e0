//! The collective of a job on GPUs.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use railkit_kernels::{Buffer, Communicator, CommunicatorId, DType, Device, SpanMut};

use crate::watchdog::Watchdog;
use crate::{BoxError, Collective, Launch, Ranks, rendezvous};

/// How long the ranks of a job may take to start.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// NCCL's abort waits for the GPU, which may never finish.
const ABORT_TIMEOUT: Duration = Duration::from_secs(15);

/// Where a rank that fails leaves the cause. NCCL has no way to tell the others.
#[derive(Clone)]
struct CauseFile(PathBuf);

impl CauseFile {
    fn read(&self) -> Option<String> {
        fs::read_to_string(&self.0).ok().filter(|cause| !cause.is_empty())
    }

    /// The first cause stands. If the file cannot be written, the launcher ends the others.
    fn tell(&self, rank: usize, cause: &str) -> String {
        let cause = format!("rank {rank} failed: {cause}");
        let _ = File::create_new(&self.0).and_then(|mut file| file.write_all(cause.as_bytes()));
        cause
    }
}

/// Ends the process if the abort does not return, so that a failed job never keeps its GPUs.
fn abort(communicator: &Communicator, cause: &str) {
    let (returned, awaited) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            if awaited.recv_timeout(ABORT_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                eprintln!("error: {cause}; NCCL did not stop, so this process ends");
                std::process::exit(1);
            }
        });
        communicator.abort(cause);
        drop(returned);
    });
}

pub(crate) struct Nccl {
    /// First, so that it ends before the communicator does.
    _watchdog: Watchdog,
    ranks: Ranks,
    device: Device,
    communicator: Arc<Communicator>,
    cause_file: CauseFile,
}

impl Nccl {
    /// NCCL's id travels `over` another backend if there is one, and otherwise through `folder`.
    pub(crate) fn connect(
        device: &Device,
        launch: &Launch,
        over: Option<&dyn Collective>,
        folder: &Path,
    ) -> Result<Self, BoxError> {
        let (ranks @ Ranks { rank, world_size, .. }, mut id) = (launch.ranks(), Vec::new());
        if rank == 0 {
            id = CommunicatorId::generate()?.0.into();
        }
        let id = match over {
            Some(backend) => backend.all_gather(&id)?.swap_remove(0),
            None => rendezvous::share(folder, ranks, launch.announced_by, &id, START_TIMEOUT)?,
        };
        let cause_file = CauseFile(folder.join(format!(".failure-{:08x}", crc32c::crc32c(&id))));
        let id = CommunicatorId(id.try_into().map_err(|_| "rank 0 sent a damaged id")?);
        let began = Instant::now();
        let give_up = || {
            let is_late = began.elapsed() > START_TIMEOUT;
            cause_file.read().or_else(|| is_late.then(|| "some ranks never joined NCCL".into()))
        };
        let communicator = Communicator::join(device, id, rank, world_size, give_up)
            .inspect_err(|error| _ = cause_file.tell(rank, &error.to_string()))?;
        tracing::info!("{world_size} ranks joined through NCCL {}", communicator.version());

        // A rank that waits for a lost one is stuck in the driver, so another thread must free it.
        let communicator = Arc::new(communicator);
        let ([waiting, failing, ending], told) =
            ([(); 3].map(|()| communicator.clone()), cause_file.clone());
        let _watchdog = Watchdog::start(
            launch.timeout,
            move || waiting.current_wait(),
            move || told.read().or_else(|| Some(failing.failure()?.to_string())),
            move |cause| abort(&ending, cause),
        )?;
        Ok(Self { ranks, device: device.clone(), communicator, cause_file, _watchdog })
    }

    /// Every rank's `bytes`, which are of one length, end to end.
    fn gather_equal(&self, bytes: &[u8]) -> Result<Vec<u8>, BoxError> {
        let own = self.device.upload(bytes)?;
        let mut all = self.device.zeros(DType::U8, bytes.len() * self.ranks.world_size)?;
        self.communicator.all_gather(own.span(), all.span_mut())?;
        Ok(self.device.download(&all)?)
    }
}

impl Collective for Nccl {
    fn ranks(&self) -> Ranks {
        self.ranks
    }

    fn all_reduce(&self, values: SpanMut<'_>) -> Result<(), BoxError> {
        Ok(self.communicator.all_reduce(values)?)
    }

    fn broadcast(&self, values: SpanMut<'_>) -> Result<(), BoxError> {
        Ok(self.communicator.broadcast(values)?)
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
        Ok(self.communicator.start_all_reduce(bucket)?)
    }

    fn finish_all_reduces(&self) -> Result<Vec<Buffer>, BoxError> {
        Ok(self.communicator.finish_all_reduces()?)
    }

    fn abort(&self, cause: &str) {
        abort(&self.communicator, &self.cause_file.tell(self.ranks.rank, cause));
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        // The last wait for the other ranks needs the watchdog too.
        let _ = self.device.synchronise();
    }
}
