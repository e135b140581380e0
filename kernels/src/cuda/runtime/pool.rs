//! Device memory. The driver's allocator may wait for the GPU, so freed blocks are kept for reuse.
//!
//! All work is ordered on one stream, so a block may be reused as soon as the host lets go of it.
//! The smallest block that fits is taken, and of those the lowest, which gives equal steps equal
//! addresses.

use std::collections::BTreeMap;
use std::sync::Arc;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::CUresult;

use super::{Doing, Gpu, lock};
use crate::memory::{Owner, Storage};
use crate::{Error, Result};

/// Idle blocks are given back once they fill this part of the device, as growing sizes make them.
const IDLE_SHARE: usize = 4;
/// From this size on, new scratch is rounded up to one of four sizes an octave.
const LARGE: usize = 1 << 20;

/// Size and address.
type Block = (usize, usize);

#[derive(Default)]
pub(super) struct Pool {
    /// For each idle block, how many blocks had come back before it.
    idle: BTreeMap<Block, u64>,
    idle_bytes: usize,
    returns: u64,
}

impl Pool {
    fn put(&mut self, block: Block) {
        self.idle.insert(block, self.returns);
        self.returns += 1;
        self.idle_bytes += block.0;
    }

    fn take(&mut self, least: usize, most: usize) -> Option<Block> {
        let block = *self.idle.range((least, 0)..=(most, usize::MAX)).next()?.0;
        self.idle.remove(&block);
        self.idle_bytes -= block.0;
        Some(block)
    }

    /// Takes out the blocks that were unused for longest, until at most `kept` bytes are left.
    fn split_off_oldest(&mut self, kept: usize) -> Self {
        let mut by_age = Vec::from_iter(self.idle.iter().map(|(&block, &time)| (time, block)));
        by_age.sort_unstable();
        let mut oldest = Self::default();
        for (_, block) in by_age {
            if self.idle_bytes > kept {
                self.idle.remove(&block);
                self.idle_bytes -= block.0;
                oldest.put(block);
            }
        }
        oldest
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for &(_, address) in self.idle.keys() {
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
        lock(&self.gpu.pool).put((self.bytes, self.address));
    }
}

// SAFETY: the driver aligns blocks to 256 bytes, and the pool lends each to one owner at a time.
unsafe impl Storage for Memory {
    fn address(&self) -> usize {
        self.address
    }

    fn owner(&self) -> Option<Owner> {
        self.gpu.owner()
    }
}

impl Gpu {
    /// Scratch for one operation. Its size follows the input's, so a larger block will do.
    pub(in crate::cuda) fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        let step = if bytes < LARGE { 1 } else { 1 << (bytes.ilog2() - 2) };
        let fresh = bytes.checked_next_multiple_of(step).unwrap_or(bytes);
        self.reuse_or_ask(bytes, bytes.saturating_mul(4), fresh)
    }

    /// Memory that may be held for long, and so has little to spare.
    pub(in crate::cuda) fn allocate_buffer(self: &Arc<Self>, bytes: usize) -> Result<Memory> {
        self.reuse_or_ask(bytes, bytes.saturating_add(bytes / 8), bytes)
    }

    fn reuse_or_ask(self: &Arc<Self>, least: usize, most: usize, fresh: usize) -> Result<Memory> {
        // The driver refuses empty blocks.
        let [least, most, fresh] = [least, most, fresh].map(|bytes| bytes.max(1));
        let idle = lock(&self.pool).take(least, most);
        let (bytes, address) = match idle {
            Some(block) => block,
            None => (fresh, self.ask_driver(fresh)?),
        };
        Ok(Memory { gpu: self.clone(), bytes, address })
    }

    /// A block that the caller must free.
    pub(super) fn ask_driver(&self, bytes: usize) -> Result<usize> {
        let _wait = self.waits.begin();
        self.context.bind()?;
        let most_idle = self.context.total_bytes / IDLE_SHARE;
        if lock(&self.pool).idle_bytes > most_idle {
            self.release_idle(most_idle / 2)?;
        }
        for _ in 0..2 {
            // SAFETY: the context is current, and nothing reads the block as Rust values.
            match unsafe { result::malloc_sync(bytes) } {
                Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => self.release_idle(0)?,
                address => return Ok(address.doing("allocating memory")? as usize),
            }
        }
        Err(Error::OutOfMemory { place: self.context.place(), bytes })
    }

    fn release_idle(&self, kept: usize) -> Result<()> {
        // Taken first: a block that becomes idle during the wait may still have work ahead of it.
        let idle = lock(&self.pool).split_off_oldest(kept);
        self.synchronise()?;
        lock(&self.queue).forget();
        drop(idle);
        Ok(())
    }
}

#[test]
fn the_smallest_fitting_block_is_reused_and_the_longest_unused_are_freed() {
    let mut pool = Pool::default();
    [(300, 1), (900, 2), (200, 3), (500, 4)].into_iter().for_each(|block| pool.put(block));
    assert_eq!([pool.take(10, 40), pool.take(250, 1000)], [None, Some((300, 1))]);
    pool.put((300, 1));
    let oldest = pool.split_off_oldest(850);
    let addresses =
        |mut pool: Pool| Vec::from_iter(std::mem::take(&mut pool.idle).keys().map(|block| block.1));
    assert_eq!([addresses(oldest), addresses(pool)], [[3, 2], [1, 4]]);
}
