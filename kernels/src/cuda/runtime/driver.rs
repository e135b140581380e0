//! The driver's objects, each freed when dropped. All but [`Context`] need theirs to be current.

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUevent_flags, CUresult};

use crate::{Error, Place, Result};

/// The embedded PTX is version 7.8, which came with CUDA 11.8.
const OLDEST_DRIVER: i32 = 11080;
const TURING: (i32, i32) = (7, 5);
const AMPERE: (i32, i32) = (8, 0);

/// Says what the driver was doing when it failed.
pub(in crate::cuda) trait Doing<T> {
    fn doing(self, what: &str) -> Result<T>;
}

impl<T> Doing<T> for Result<T, DriverError> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|error| {
            let text = error.error_string().unwrap_or_default().to_string_lossy();
            let advice = match error.0 {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => "; lower the batch size or the image size",
                _ => "",
            };
            Error::Cuda(format!("{what} failed: {text} ({:?}){advice}", error.0))
        })
    }
}

impl Doing<()> for CUresult {
    fn doing(self, what: &str) -> Result<()> {
        self.result().doing(what)
    }
}

/// `None` where no driver is installed, and an error where one is broken.
pub(in crate::cuda) fn device_count() -> Result<Option<usize>> {
    // SAFETY: loading NVIDIA's driver has no preconditions. cudarc would panic if it were missing.
    if !unsafe { sys::is_culib_present() } {
        return Ok(None);
    }
    match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => return Ok(Some(0)),
        // A toolkit's stub answers every call, even one for an error's text, with this code.
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => return Ok(None),
        started => started.doing("starting the driver")?,
    }
    Ok(Some(result::device::get_count().doing("counting devices")? as usize))
}

/// A device's primary context, which other frameworks, cuDNN and NCCL share.
pub(in crate::cuda) struct Context {
    raw: usize,
    device: sys::CUdevice,
    ordinal: usize,
    pub(in crate::cuda) name: String,
    pub(in crate::cuda) total_bytes: usize,
    pub(in crate::cuda) multiprocessors: usize,
    /// Whether it has bf16, TF32 and asynchronous copies.
    pub(in crate::cuda) has_ampere_instructions: bool,
}

impl Context {
    pub(super) fn open(ordinal: usize) -> Result<Self> {
        let count = device_count()?.ok_or_else(|| {
            Error::Cuda("no NVIDIA driver is installed (libcuda is missing, or a stub)".into())
        })?;
        if ordinal >= count {
            let reason = format!("there is no cuda:{ordinal}: the driver shows {count} device(s)");
            return Err(Error::Cuda(reason));
        }
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut version) }.doing("reading the driver's version")?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(Error::Cuda(format!(
                "the driver supports CUDA {major}.{minor}, but 11.8 (driver 520) or newer is needed"
            )));
        }

        let what = "opening the device";
        let device = result::device::get(ordinal as i32).doing(what)?;
        let name = result::device::get_name(device).doing(what)?;
        // SAFETY: `device` came from the driver.
        let read = |which| unsafe { result::device::get_attribute(device, which) }.doing(what);
        let capability @ (major, minor) = (
            read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        if capability < TURING {
            return Err(Error::Cuda(format!(
                "{name} has compute capability {major}.{minor}, but 7.5 (Turing) or newer is needed"
            )));
        }
        let multiprocessors = read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        // SAFETY: as above.
        let total_bytes = unsafe { result::device::total_mem(device) }.doing(what)?;
        // SAFETY: as above; `drop` releases it.
        let raw = unsafe { result::primary_ctx::retain(device) }.doing(what)? as usize;
        let has_ampere_instructions = capability >= AMPERE;
        let context = Self {
            raw,
            device,
            ordinal,
            name,
            total_bytes,
            multiprocessors,
            has_ampere_instructions,
        };
        context.bind()?;
        Ok(context)
    }

    pub(in crate::cuda) fn place(&self) -> Place {
        Place::Cuda(self.ordinal)
    }

    /// Makes the context current on this thread.
    pub(in crate::cuda) fn bind(&self) -> Result<()> {
        // SAFETY: the context is retained while `self` lives.
        unsafe { result::ctx::set_current(self.raw as _) }.doing("selecting the device")
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this balances the `retain` in `open`.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}

pub(in crate::cuda) struct Stream {
    raw: usize,
    owned: bool,
}

impl Stream {
    pub(in crate::cuda) fn new() -> Result<Self> {
        let raw = result::stream::create(result::stream::StreamKind::NonBlocking);
        Ok(Self { raw: raw.doing("creating a stream")? as usize, owned: true })
    }

    pub(super) fn foreign(raw: sys::CUstream) -> Self {
        Self { raw: raw as usize, owned: false }
    }

    pub(in crate::cuda) fn raw(&self) -> sys::CUstream {
        self.raw as _
    }

    pub(in crate::cuda) fn synchronise(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.raw()) }.doing("running the queued work")
    }

    /// Holds later work back until `other` has finished what it has now. The host does not wait.
    pub(in crate::cuda) fn follow(&self, other: &Self, event: &Event) -> Result<()> {
        event.record(other)?;
        // SAFETY: both handles are live. A later `record` of the event does not affect this wait.
        unsafe { sys::cuStreamWaitEvent(self.raw(), event.raw(), 0) }.doing("ordering two streams")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: the stream is ours. The driver lets its work finish.
            let _ = unsafe { result::stream::destroy(self.raw()) };
        }
    }
}

pub(in crate::cuda) struct Event(usize);

impl Event {
    pub(in crate::cuda) fn new() -> Result<Self> {
        Self::with(CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    pub(super) fn timed() -> Result<Self> {
        Self::with(CUevent_flags::CU_EVENT_DEFAULT)
    }

    fn with(flags: CUevent_flags) -> Result<Self> {
        Ok(Self(result::event::create(flags).doing("creating an event")? as usize))
    }

    fn raw(&self) -> sys::CUevent {
        self.0 as _
    }

    pub(super) fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { result::event::record(self.raw(), stream.raw()) }.doing("recording an event")
    }

    pub(super) fn has_passed(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        match unsafe { result::event::query(self.raw()) } {
            Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
            passed => passed.map(|()| true).doing("running the queued work"),
        }
    }

    pub(super) fn wait(&self) -> Result<()> {
        // SAFETY: the handle is live.
        unsafe { result::event::synchronize(self.raw()) }.doing("running the queued work")
    }

    pub(super) fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        self.wait()?;
        // SAFETY: both handles are live.
        unsafe { result::event::elapsed(start.raw(), self.raw()) }.doing("reading a timer")
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. The driver keeps it until it has passed.
        let _ = unsafe { result::event::destroy(self.raw()) };
    }
}

/// An executable CUDA graph.
pub(super) struct Graph(usize);

impl Graph {
    /// Records what `work` puts on `stream`, without running it.
    pub(super) fn capture(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let what = "capturing a graph";
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is live.
        unsafe { result::stream::begin_capture(stream.raw(), mode) }.doing(what)?;
        let worked = work();
        // SAFETY: this thread began the capture, which must end even if `work` failed.
        let graph = unsafe { result::stream::end_capture(stream.raw()) }.doing(what)?;
        let mut executable = std::ptr::null_mut();
        // SAFETY: `graph` is ours, and an executable does not depend on the graph it came from.
        unsafe {
            let made = worked.and_then(|()| {
                sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).doing(what)
            });
            let _ = result::graph::destroy(graph);
            made.map(|()| Self(executable as usize))
        }
    }

    /// # Safety
    /// All memory that the captured work uses must be valid.
    pub(super) unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live, and the caller vouches for the memory.
        unsafe { result::graph::launch(self.0 as _, stream.raw()) }.doing("replaying a graph")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the executable is ours. The driver keeps one that is running until it ends.
        let _ = unsafe { result::graph::exec_destroy(self.0 as _) };
    }
}
