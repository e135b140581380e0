//! Collectives between GPUs, on NCCL.
//!
//! The communicator is non-blocking: a call returns at once, and is then polled. So no thread is
//! ever stuck inside NCCL, and another one can abort it safely.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cudarc::nccl::sys::{
    cudaStream_t, ncclComm_t as Comm, ncclDataType_t as Type, ncclRedOp_t as Reduction,
    ncclUniqueId,
};

use super::runtime::libraries::{self, functions};
use super::runtime::{Event, Gpu, Stream, lock};
use crate::ops::Check;
use crate::{Buffer, DType, Device, Error, Result, Span, SpanMut};

/// An `ncclResult_t`. Newer libraries have codes that cudarc's enum lacks.
type Code = c_int;
const IN_PROGRESS: Code = 7;

/// `ncclConfig_t` as NCCL 2.14 had it. Later versions tell by `size` and `version`.
#[repr(C)]
struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    /// Padding in 2.14, and later `cgaClusterSize`, which the lowest integer leaves unset.
    undefined: c_int,
}

const NON_BLOCKING: Config = Config {
    size: size_of::<Config>(),
    magic: 0xcafe_beef,
    version: 21_400,
    blocking: 0,
    undefined: c_int::MIN,
};

functions!(Library {
    version = "ncclGetVersion": fn(*mut c_int) -> Code;
    unique_id = "ncclGetUniqueId": fn(*mut ncclUniqueId) -> Code;
    join = "ncclCommInitRankConfig": fn(*mut Comm, c_int, ncclUniqueId, c_int, *mut Config) -> Code;
    destroy = "ncclCommDestroy": fn(Comm) -> Code;
    abort = "ncclCommAbort": fn(Comm) -> Code;
    async_error = "ncclCommGetAsyncError": fn(Comm, *mut Code) -> Code;
    error_text = "ncclGetErrorString": fn(Code) -> *const c_char;
    all_reduce = "ncclAllReduce":
        fn(*const c_void, *mut c_void, usize, Type, Reduction, Comm, cudaStream_t) -> Code;
    broadcast = "ncclBroadcast":
        fn(*const c_void, *mut c_void, usize, Type, c_int, Comm, cudaStream_t) -> Code;
    all_gather = "ncclAllGather":
        fn(*const c_void, *mut c_void, usize, Type, Comm, cudaStream_t) -> Code;
});

impl Library {
    fn get() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        let library = LIBRARY.get_or_init(|| Self::from(libraries::find("libnccl.so.2")?.0));
        library
            .as_ref()
            .map_err(|cause| Error::Cuda(format!("several GPUs need NCCL 2.14 or newer: {cause}")))
    }

    fn check(&self, code: Code, what: &str) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: NCCL has a static text for every code, known or not.
        let text = unsafe { CStr::from_ptr((self.error_text)(code)) }.to_string_lossy();
        Err(Error::Cuda(format!("NCCL failed while {what}: {text}")))
    }
}

/// What the ranks of a [`Communicator`] find each other by. One rank makes it and sends it to all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommunicatorId(pub [u8; 128]);

impl CommunicatorId {
    /// A new id, good for one communicator. This process must stay until all ranks have joined.
    pub fn generate() -> Result<Self> {
        let (library, mut id) = (Library::get()?, ncclUniqueId { internal: [0; 128] });
        // SAFETY: the pointer is to a live id.
        library.check(unsafe { (library.unique_id)(&mut id) }, "making an id")?;
        Ok(Self(bytemuck::cast(id.internal)))
    }
}

/// One rank's end of an NCCL communicator. All ranks must make the same calls in the same order,
/// and that is the order in which they run.
///
/// Each call follows the work queued on the device so far, and the host waits for none.
pub struct Communicator {
    nccl: &'static Library,
    /// Held during every call of NCCL, and empty once NCCL has been told to free the communicator.
    raw: Mutex<Option<usize>>,
    world_size: usize,
    /// Held while a collective is queued, so that threads take turns.
    started: Mutex<Vec<Buffer>>,
    order: Event,
    side: Stream,
    gpu: Arc<Gpu>,
}

impl Communicator {
    /// Waits until all `world_size` ranks have joined, each with a GPU of its own, or until
    /// `give_up` names a cause.
    pub fn join(
        device: &Device,
        id: CommunicatorId,
        rank: usize,
        world_size: usize,
        give_up: impl Fn() -> Option<String>,
    ) -> Result<Self> {
        let Some(gpu) = device.as_cuda().map(|cuda| cuda.gpu.clone()) else {
            return Err(Error::Cuda(format!("NCCL needs a GPU, but the device is {device}")));
        };
        let is_valid = rank < world_size && i32::try_from(world_size).is_ok();
        let check = Check::new("joining a communicator", device.place());
        check.that(is_valid, || format!("there is no rank {rank} of {world_size}"))?;
        let nccl = Library::get()?;
        gpu.flush()?;
        let (order, side, mut raw) = (Event::new()?, Stream::new()?, std::ptr::null_mut());
        let (id, mut config) = (ncclUniqueId { internal: bytemuck::cast(id.0) }, NON_BLOCKING);
        // SAFETY: the pointers are live until the call has settled or been aborted. NCCL takes the
        // device from the current context.
        let code =
            unsafe { (nccl.join)(&mut raw, world_size as c_int, id, rank as c_int, &mut config) };
        let raw = Mutex::new((!raw.is_null()).then_some(raw as usize));
        let joining = Self { nccl, raw, world_size, started: Mutex::default(), order, side, gpu };
        match joining.settle(code, "connecting the ranks", give_up) {
            Ok(()) => Ok(joining),
            Err(error) => {
                joining.end();
                Err(error)
            }
        }
    }

    /// The version of NCCL, such as `2.28.9`.
    pub fn version(&self) -> String {
        let mut version = 0;
        // SAFETY: the pointer is live.
        unsafe { (self.nccl.version)(&mut version) };
        libraries::version_text(version as usize)
    }

    /// Replaces `f32` values by their sum over the ranks.
    pub fn all_reduce(&self, values: SpanMut) -> Result<()> {
        self.in_line(|main| self.sum_on(main, values))
    }

    /// Starts to sum `bucket` beside the device's later work.
    pub fn start_all_reduce(&self, mut bucket: Buffer) -> Result<()> {
        let mut started = lock(&self.started);
        self.gpu.on_stream(|main| {
            self.side.follow(main, &self.order)?;
            self.sum_on(&self.side, bucket.span_mut())
        })?;
        started.push(bucket);
        Ok(())
    }

    /// Gives back the started buckets, in order. The device's later work sees their sums.
    pub fn finish_all_reduces(&self) -> Result<Vec<Buffer>> {
        let mut started = lock(&self.started);
        self.gpu.on_stream(|main| main.follow(&self.side, &self.order))?;
        Ok(std::mem::take(&mut started))
    }

    /// Replaces `values` by rank 0's.
    pub fn broadcast(&self, values: SpanMut) -> Result<()> {
        let values = values.into_span().bytes();
        self.check("broadcast").span("values", values, DType::U8, values.len())?;
        let (at, count) = (values.address() as *mut c_void, values.len());
        self.in_line(|main| {
            // SAFETY: the span is checked, and `call` gives a live communicator.
            self.call("broadcasting", |raw| unsafe {
                (self.nccl.broadcast)(at, at, count, Type::ncclUint8, 0, raw, main.raw().cast())
            })
        })
    }

    /// Fills `all` with every rank's `own`, in the order of the ranks.
    pub fn all_gather(&self, own: Span, all: SpanMut) -> Result<()> {
        let check = self.check("all_gather");
        check.span("own", own, own.dtype(), own.len())?;
        check.span("all", &all, own.dtype(), own.len() * self.world_size)?;
        let (from, to, count) = (own.address() as _, all.as_span().address() as _, own.byte_len());
        self.in_line(|main| {
            // SAFETY: as in `broadcast`.
            self.call("gathering", |raw| unsafe {
                (self.nccl.all_gather)(from, to, count, Type::ncclUint8, raw, main.raw().cast())
            })
        })
    }

    /// An error that NCCL met in the background, such as a lost connection. The device would wait
    /// for such a call for ever, so poll this from another thread and [`abort`](Self::abort).
    pub fn failure(&self) -> Option<Error> {
        let code = self.state().filter(|&code| code != IN_PROGRESS)?;
        self.nccl.check(code, "communicating").err()
    }

    /// A number for the host's wait for the device, if one is under way. It stays the same while
    /// the host is stuck, as it soon is behind a collective that another rank never makes.
    pub fn current_wait(&self) -> Option<u64> {
        self.gpu.waits.current()
    }

    /// Ends the calls under way. They leave wrong sums, so the device fails from now on, with `cause`.
    pub fn abort(&self, cause: &str) {
        self.gpu.fail(cause.into());
        self.end();
    }

    fn end(&self) {
        let Some(raw) = lock(&self.raw).take() else { return };
        let _ = self.gpu.context.bind();
        // SAFETY: no thread is inside a call, and none can get the communicator any more.
        unsafe { (self.nccl.abort)(raw as _) };
    }

    fn check(&self, operation: &'static str) -> Check {
        Check::new(operation, self.gpu.context.place()).owned_by(self.gpu.owner())
    }

    /// Collectives that may overtake each other can deadlock, so this follows the started buckets.
    fn in_line(&self, work: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        let started = lock(&self.started);
        self.gpu.on_stream(|main| {
            if !started.is_empty() {
                main.follow(&self.side, &self.order)?;
            }
            work(main)
        })
    }

    fn sum_on(&self, stream: &Stream, values: SpanMut) -> Result<()> {
        self.check("all_reduce").f32("values", &values, values.len())?;
        let (at, count) = (values.as_span().address() as *mut c_void, values.len());
        let (sum, stream) = (Reduction::ncclSum, stream.raw().cast());
        // SAFETY: as in `broadcast`.
        self.call("summing", |raw| unsafe {
            (self.nccl.all_reduce)(at, at, count, Type::ncclFloat32, sum, raw, stream)
        })
    }

    /// Returns once the collective is on its stream.
    fn call(&self, what: &str, start: impl FnOnce(Comm) -> Code) -> Result<()> {
        let code = lock(&self.raw).map(|raw| start(raw as _));
        self.settle(code.unwrap_or(IN_PROGRESS), what, || None)
    }

    fn settle(
        &self,
        mut code: Code,
        what: &str,
        give_up: impl Fn() -> Option<String>,
    ) -> Result<()> {
        let began = Instant::now();
        while code == IN_PROGRESS {
            // Most calls take microseconds, but those that connect ranks take seconds.
            if began.elapsed() < Duration::from_millis(2) {
                std::thread::yield_now();
            } else if let Some(cause) = give_up() {
                return Err(Error::Cuda(cause));
            } else {
                std::thread::sleep(Duration::from_millis(2));
            }
            // An abort fails the device before it ends the communicator.
            let state = self.state();
            self.gpu.check()?;
            code = state.ok_or_else(|| Error::Cuda(format!("NCCL ended while {what}")))?;
        }
        self.nccl.check(code, what)
    }

    fn state(&self) -> Option<Code> {
        let (raw, mut state) = (lock(&self.raw), 0);
        // SAFETY: the lock keeps the communicator alive, and the pointer is live.
        let code = unsafe { (self.nccl.async_error)((*raw)? as _, &mut state) };
        Some(if code == 0 { state } else { code })
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if !lock(&self.started).is_empty() {
            // The other ranks may never start these buckets.
            self.abort("a communicator was dropped while it was summing");
        } else if let Some(raw) = lock(&self.raw).take() {
            let _ = self.gpu.synchronise();
            // SAFETY: the communicator has not ended, and its work is done.
            unsafe { (self.nccl.destroy)(raw as _) };
        }
    }
}
