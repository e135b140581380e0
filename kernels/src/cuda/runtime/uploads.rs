//! Copies from the host that neither wait for the GPU nor make it wait.
//!
//! The bytes go to pinned memory, which frees the caller's. From there a large piece crosses the
//! bus on a second stream, beside earlier steps' kernels, into a landing block; only the fast copy
//! from that block to the target takes its turn on the main stream.

use std::collections::{HashMap, VecDeque};

use cudarc::driver::result;

use super::{Doing, Event, Gpu, Stream, lock};
use crate::Result;

/// Up to this size, a second stream would cost more than it hides.
const SMALL: usize = 64 << 10;
const LARGEST_PIECE: usize = 32 << 20;

/// How many pieces of a size may be under way. This is what bounds the host's lead over the GPU.
fn depth(capacity: usize) -> usize {
    if capacity == SMALL { 64 } else { 8 }
}

struct Slot {
    pinned: usize,
    landing: Option<usize>,
    free_again: Event,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _ = self.free_again.wait();
        // SAFETY: both blocks are this slot's, and their last copy has ended.
        unsafe {
            let _ = result::free_host(self.pinned as _);
            let _ = self.landing.map(|address| result::free_sync(address as u64));
        }
    }
}

pub(super) struct Uploads {
    /// By capacity, oldest first.
    slots: HashMap<usize, VecDeque<Slot>>,
    landed: Event,
    stream: Stream,
}

impl Uploads {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { slots: HashMap::new(), landed: Event::new()?, stream: Stream::new()? })
    }
}

impl Gpu {
    /// `target` must have room for `bytes`.
    pub(in crate::cuda) fn upload(&self, bytes: &[u8], target: usize) -> Result<()> {
        let _wait = self.waits.begin();
        let Uploads { slots, landed, stream: side } = &mut *lock(&self.uploads);
        for (index, piece) in bytes.chunks(LARGEST_PIECE).enumerate() {
            // The GPU works on what came before while the host copies.
            self.flush()?;
            let capacity = piece.len().next_power_of_two().max(SMALL);
            let slots = slots.entry(capacity).or_default();
            let slot = self.free_slot(slots, capacity)?;
            // SAFETY: the block holds `capacity` bytes, and no copy reads it any more.
            let pinned = unsafe {
                std::ptr::copy_nonoverlapping(piece.as_ptr(), slot.pinned as *mut u8, piece.len());
                std::slice::from_raw_parts(slot.pinned as *const u8, piece.len())
            };
            let (target, what) = ((target + index * LARGEST_PIECE) as u64, "copying to the device");
            self.on_stream(|main| {
                // SAFETY: all blocks are large enough, and the slot's are not used again or freed
                // before `free_again`, which follows both copies.
                unsafe {
                    if let Some(landing) = slot.landing.map(|address| address as u64) {
                        result::memcpy_htod_async(landing, pinned, side.raw()).doing(what)?;
                        main.follow(side, landed)?;
                        result::memcpy_dtod_async(target, landing, piece.len(), main.raw())
                    } else {
                        result::memcpy_htod_async(target, pinned, main.raw())
                    }
                }
                .doing(what)?;
                slot.free_again.record(main)
            })?;
            slots.push_back(slot);
        }
        Ok(())
    }

    fn free_slot(&self, slots: &mut VecDeque<Slot>, capacity: usize) -> Result<Slot> {
        let is_free = slots.front().map_or(Ok(false), |oldest| oldest.free_again.has_passed())?;
        let reuses = is_free || slots.len() == depth(capacity);
        if let Some(oldest) = slots.pop_front_if(|_| reuses) {
            oldest.free_again.wait()?;
            return Ok(oldest);
        }
        let free_again = Event::new()?;
        // SAFETY: the context is current, and the block is written before it is read.
        let pinned = unsafe { result::malloc_host(capacity, 0) }.doing("pinning host memory")?;
        let mut slot = Slot { pinned: pinned as usize, landing: None, free_again };
        if capacity > SMALL {
            slot.landing = Some(self.ask_driver(capacity)?);
        }
        Ok(slot)
    }
}
