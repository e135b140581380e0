//! One GPU with one stream of work, on which every operation, copy and reuse of memory is ordered.

mod arguments;
pub(super) mod cudnn;
mod driver;
pub(super) mod libraries;
mod modules;
mod pool;
mod queue;
mod timing;
mod uploads;
mod waits;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

pub(super) use arguments::{Argument, Arguments, Divisor, Pointer, arguments};
use cudarc::driver::{result, sys};
pub(super) use driver::{Context, Doing, Event, Stream, device_count};
pub(super) use modules::{Kernel, Module};
pub(super) use pool::Memory;
pub(super) use queue::Command;
pub use queue::Replays;

use crate::memory::Owner;
use crate::{Error, Result};

/// No lock here guards an invariant that a panic could break.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

// The fields drop in order, so the stream and the context outlive what was made in them.
pub(super) struct Gpu {
    queue: Mutex<queue::Queue>,
    queue_released: Condvar,
    uploads: Mutex<uploads::Uploads>,
    pool: Mutex<pool::Pool>,
    modules: Mutex<modules::Modules>,
    failure: OnceLock<String>,
    pub(super) waits: waits::Waits,
    pub(super) stream: Stream,
    pub(super) context: Context,
}

impl Gpu {
    pub(super) fn open(
        ordinal: usize,
        foreign: Option<sys::CUstream>,
        replay: bool,
    ) -> Result<Arc<Self>> {
        let context = Context::open(ordinal)?;
        Ok(Arc::new(Self {
            queue: Mutex::new(queue::Queue::new(replay)),
            queue_released: Condvar::new(),
            uploads: Mutex::new(uploads::Uploads::new()?),
            pool: Mutex::default(),
            modules: Mutex::default(),
            failure: OnceLock::new(),
            waits: waits::Waits::default(),
            stream: foreign.map_or_else(Stream::new, |stream| Ok(Stream::foreign(stream)))?,
            context,
        }))
    }

    pub(super) fn launch(&self, kernel: Kernel, grid: [usize; 3], values: Arguments) -> Result<()> {
        let fits = grid[0] <= i32::MAX as usize && grid[1].max(grid[2]) <= u16::MAX.into();
        let Some(arguments) = values.into_bytes().filter(|_| fits) else {
            let reason = "a size is too large for the CUDA kernels' 31-bit indices".into();
            return Err(Error::Invalid { operation: kernel.name, reason });
        };
        if grid.contains(&0) {
            return Ok(());
        }
        let _wait = self.waits.begin();
        let function = lock(&self.modules).function(&self.context, kernel)?;
        let (grid, threads) = (grid.map(|blocks| blocks as u32), kernel.module.threads());
        self.submit(Command::Launch {
            function,
            grid,
            threads,
            shared: kernel.shared_bytes,
            arguments,
        })
    }

    /// Waits while another thread has reserved the queue.
    fn lock_queue(&self) -> MutexGuard<'_, queue::Queue> {
        let queue = self.queue_released.wait_while(lock(&self.queue), |queue| {
            queue.reserved_for.is_some_and(|holder| holder != thread::current().id())
        });
        queue.unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn submit(&self, command: Command) -> Result<()> {
        self.check()?;
        let _wait = self.waits.begin();
        self.lock_queue().push(command, &self.context, &self.stream)
    }

    /// Hands all submitted work to the driver and makes the context current. It must come before
    /// any direct use of the stream.
    pub(super) fn flush(&self) -> Result<()> {
        self.check()?;
        let _wait = self.waits.begin();
        self.lock_queue().flush(&self.context, &self.stream)
    }

    /// Flushes, and keeps other threads from starting a capture while `work` uses the stream.
    pub(super) fn on_stream<T>(&self, work: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
        self.check()?;
        let (_wait, mut queue) = (self.waits.begin(), self.lock_queue());
        queue.flush(&self.context, &self.stream)?;
        work(&self.stream)
    }

    pub(super) fn synchronise(&self) -> Result<()> {
        self.on_stream(Stream::synchronise)?;
        self.check()
    }

    pub(super) fn download(&self, source: usize, target: &mut [u8]) -> Result<()> {
        if !target.is_empty() {
            self.on_stream(|stream| {
                // SAFETY: the caller's span holds as many bytes, and the copy ends before `target`.
                unsafe { result::memcpy_dtoh_async(target, source as u64, stream.raw()) }
                    .doing("copying to the host")?;
                stream.synchronise()
            })?;
        }
        self.check()
    }

    pub(super) fn replays(&self) -> Replays {
        lock(&self.queue).replays.clone()
    }

    /// Its address will do, as each of its buffers keeps it alive.
    pub(super) fn owner(&self) -> Option<Owner> {
        Owner::new(std::ptr::from_ref(self).addr())
    }

    /// Makes all later calls fail, because the contents of memory can no longer be trusted.
    pub(super) fn fail(&self, cause: String) {
        let _ = self.failure.set(cause);
    }

    pub(super) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::Cuda(cause.clone())))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // Queued work may still use the memory that is about to be freed. There is nobody left to
        // tell of an error.
        let _ = self.flush();
        let _ = self.context.bind().and_then(|()| self.stream.synchronise());
    }
}
