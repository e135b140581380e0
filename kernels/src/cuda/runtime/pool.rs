//! Device memory. The driver's allocator may wait for the GPU, so freed blocks are kept for reuse.
//!
//! All work is ordered on one stream, so a block may be reused as soon as the host lets go of it.
//! The lowest free address of the exact size is taken, which gives equal steps equal addresses.

use std::collections::BTreeSet;
use std::sync::Arc;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::CUresult;

use super::{Doing, Gpu, lock};
use crate::memory::Storage;
use crate::{Error, Result};

/// Idle blocks are given back once they fill this part of the device, as changing sizes make them.
const IDLE_SHARE: usize = 4;

#[derive(Default)]
pub(super) struct Pool {
    /// Size and address.
    idle: BTreeSet<(usize, usize)>,
    idle_bytes: usize,
}

impl Pool {
    fn take(&mut self, bytes: usize) -> Option<usize> {
        let block = *self.idle.range((bytes, 0)..=(bytes, usize::MAX)).next()?;
        self.idle.remove(&block);
        self.idle_bytes -= bytes;
        Some(block.1)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for &(_, address) in &self.idle {
            // SAFETY: the block is idle, and a pool is dropped only once the stream is.
            let _ = unsafe { result::free_sync(address as u64) };
        }
    }
}

/// A block of device memory with unspecified contents.
pub(in crate::cuda) struct Memory {
    gpu: Arc<Gpu>,
    bytes: usize,
    pub(in crate::cuda) address: usize,
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut pool = lock(&self.gpu.pool);
        pool.idle.insert((self.bytes, self.address));
        pool.idle_bytes += self.bytes;
    }
}

// SAFETY: the driver aligns blocks to 256 bytes, and the pool lends each to one owner at a time.
unsafe impl Storage for Memory {
    fn address(&self) -> usize {
        self.address
    }
}

impl Gpu {
    pub(in crate::cuda) fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        // The driver refuses empty blocks.
        let bytes = bytes.max(1);
        let idle = lock(&self.pool).take(bytes);
        let address = idle.map_or_else(|| self.ask_driver(bytes), Ok)?;
        Ok(Memory { gpu: self.clone(), bytes, address })
    }

    /// A block that the caller must free.
    pub(super) fn ask_driver(&self, bytes: usize) -> Result<usize> {
        self.context.bind()?;
        if lock(&self.pool).idle_bytes > self.context.total_bytes / IDLE_SHARE {
            self.release_idle()?;
        }
        for _ in 0..2 {
            // SAFETY: the context is current, and nothing reads the block as Rust values.
            match unsafe { result::malloc_sync(bytes) } {
                Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => self.release_idle()?,
                address => return Ok(address.doing("allocating memory")? as usize),
            }
        }
        Err(Error::OutOfMemory { place: self.context.place(), bytes })
    }

    fn release_idle(&self) -> Result<()> {
        // Taken first: a block that becomes idle during the wait may still have work ahead of it.
        let idle = std::mem::take(&mut *lock(&self.pool));
        self.synchronise()?;
        lock(&self.queue).forget();
        drop(idle);
        Ok(())
    }
}
