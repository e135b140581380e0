//! Collectives between GPUs, on NCCL.
//!
//! The types are cudarc's, but the library is opened here: cudarc does not look for
//! `libnccl.so.2`, which is the only name that NVIDIA's runtime packages and wheels install.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::nccl::sys::{
    cudaStream_t, ncclComm_t as Comm, ncclDataType_t as Type, ncclRedOp_t as Reduction,
    ncclUniqueId,
};

use super::runtime::{Event, Gpu, Stream, lock};
use crate::ops::Check;
use crate::{Buffer, DType, Device, Error, Result, Span, SpanMut};

/// An `ncclResult_t`. Newer libraries have codes that cudarc's enum lacks.
type Code = c_int;
const IN_PROGRESS: Code = 7;

macro_rules! library {
    ($($field:ident = $symbol:literal: fn($($argument:ty),*) -> $result:ty;)*) => {
        struct Library {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of `nccl.h`, and `_loaded` keeps them valid.
                unsafe {
                    let loaded = libloading::Library::new("libnccl.so.2")?;
                    Ok(Self { $($field: *loaded.get($symbol)?,)* _loaded: loaded })
                }
            }
        }
    };
}

library! {
    unique_id = "ncclGetUniqueId": fn(*mut ncclUniqueId) -> Code;
    join = "ncclCommInitRank": fn(*mut Comm, c_int, ncclUniqueId, c_int) -> Code;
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
}

impl Library {
    fn get() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
        LIBRARY.get_or_init(Self::load).as_ref().map_err(|error| {
            let cause = std::error::Error::source(error).unwrap_or(error);
            Error::Cuda(format!("several GPUs need NCCL 2 on the library path: {cause}"))
        })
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

/// One rank's end of an NCCL communicator. All ranks must make the same calls in the same order.
///
/// Each call follows the work queued on the device so far, and the host waits for none.
pub struct Communicator {
    nccl: &'static Library,
    raw: usize,
    world_size: usize,
    /// Set once NCCL has been told to free `raw`.
    ended: Mutex<bool>,
    /// Held while a collective is queued, so that threads take turns.
    started: Mutex<Vec<Buffer>>,
    order: Event,
    side: Stream,
    gpu: Arc<Gpu>,
}

impl Communicator {
    /// Waits until all `world_size` ranks have joined, each with a GPU of its own.
    pub fn join(
        device: &Device,
        id: CommunicatorId,
        rank: usize,
        world_size: usize,
    ) -> Result<Self> {
        let Some(gpu) = device.as_cuda().map(|cuda| cuda.gpu.clone()) else {
            return Err(Error::Cuda(format!("NCCL needs a GPU, but the device is {device}")));
        };
        let is_valid = rank < world_size && i32::try_from(world_size).is_ok();
        let check = Check::new("joining a communicator", device.place());
        check.that(is_valid, || format!("there is no rank {rank} of {world_size}"))?;
        let library = Library::get()?;
        gpu.flush()?;
        let (order, side, mut raw) = (Event::new()?, Stream::new()?, std::ptr::null_mut());
        let id = ncclUniqueId { internal: bytemuck::cast(id.0) };
        // SAFETY: the pointer is live. NCCL takes the device from the current context.
        let code = unsafe { (library.join)(&mut raw, world_size as c_int, id, rank as c_int) };
        library.check(code, "connecting the ranks")?;
        let (raw, ended, started) = (raw as usize, Mutex::new(false), Mutex::default());
        Ok(Self { nccl: library, raw, world_size, ended, started, order, side, gpu })
    }

    /// Replaces `f32` values by their sum over the ranks.
    pub fn all_reduce(&self, values: SpanMut) -> Result<()> {
        let _turn = lock(&self.started);
        self.gpu.on_stream(|main| self.sum_on(main, values))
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
        let (at, count, _turn) =
            (values.address() as *mut c_void, values.len(), lock(&self.started));
        self.gpu.on_stream(|main| {
            // SAFETY: the span is checked, and `on_stream` fails once the communicator has ended.
            let code = unsafe {
                let stream = main.raw().cast();
                (self.nccl.broadcast)(at, at, count, Type::ncclUint8, 0, self.raw as _, stream)
            };
            self.nccl.check(code, "broadcasting")
        })
    }

    /// Fills `all` with every rank's `own`, in the order of the ranks.
    pub fn all_gather(&self, own: Span, all: SpanMut) -> Result<()> {
        let check = self.check("all_gather");
        check.span("own", own, own.dtype(), own.len())?;
        check.span("all", &all, own.dtype(), own.len() * self.world_size)?;
        let (from, to, count) = (own.address() as _, all.as_span().address() as _, own.byte_len());
        let _turn = lock(&self.started);
        self.gpu.on_stream(|main| {
            // SAFETY: as in `broadcast`.
            let code = unsafe {
                let stream = main.raw().cast();
                (self.nccl.all_gather)(from, to, count, Type::ncclUint8, self.raw as _, stream)
            };
            self.nccl.check(code, "gathering")
        })
    }

    /// An error that NCCL met in the background, such as a lost connection. The device would wait
    /// for such a call for ever, so poll this from another thread and [`abort`](Self::abort).
    pub fn failure(&self) -> Option<Error> {
        let (ended, mut code) = (lock(&self.ended), 0);
        if *ended {
            return None;
        }
        // SAFETY: the communicator has not ended, and the pointer is live.
        unsafe { (self.nccl.async_error)(self.raw as _, &mut code) };
        self.nccl.check(code, "communicating").err().filter(|_| code != IN_PROGRESS)
    }

    /// Ends the calls under way. They leave wrong sums, so the device fails from now on, with `cause`.
    pub fn abort(&self, cause: &str) {
        self.gpu.fail(cause.into());
        if !std::mem::replace(&mut *lock(&self.ended), true) {
            let _ = self.gpu.context.bind();
            // SAFETY: this happens once, and the failed device starts no more calls.
            unsafe { (self.nccl.abort)(self.raw as _) };
        }
    }

    fn check(&self, operation: &'static str) -> Check {
        Check::new(operation, self.gpu.context.place())
    }

    fn sum_on(&self, stream: &Stream, values: SpanMut) -> Result<()> {
        self.check("all_reduce").f32("values", &values, values.len())?;
        let (at, count) = (values.as_span().address() as *mut c_void, values.len());
        let (sum, stream) = (Reduction::ncclSum, stream.raw().cast());
        // SAFETY: as in `broadcast`.
        let code = unsafe {
            (self.nccl.all_reduce)(at, at, count, Type::ncclFloat32, sum, self.raw as _, stream)
        };
        self.nccl.check(code, "summing")
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if !lock(&self.started).is_empty() {
            // The other ranks may never start these buckets.
            self.abort("a communicator was dropped while it was summing");
        } else if !*lock(&self.ended) {
            let _ = self.gpu.synchronise();
            // SAFETY: the communicator has not ended, and its work is done.
            unsafe { (self.nccl.destroy)(self.raw as _) };
        }
    }
}
