//! Buffers that are reused from pass to pass.

use railkit_kernels::{Buffer, DType, Device};

use crate::Result;

/// Hands out the smallest free buffer that fits and, among equals, the one freed last, which is
/// still in cache. A pass that had to allocate drops the buffers that it did not use, so the pool
/// never holds more than one pass has needed.
pub(crate) struct Pool {
    device: Device,
    /// Buffers that this pass has freed, the latest last.
    warm: Vec<Buffer>,
    /// Buffers that this pass has not touched.
    cold: Vec<Buffer>,
    grew: bool,
    pub(crate) allocations: usize,
}

impl Pool {
    pub(crate) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            warm: Vec::new(),
            cold: Vec::new(),
            grew: false,
            allocations: 0,
        }
    }

    /// A buffer with stale contents.
    pub(crate) fn take(&mut self, dtype: DType, len: usize) -> Result<Buffer> {
        let best = |buffers: &[Buffer]| {
            let capacities = buffers.iter().map(Buffer::capacity).enumerate().rev();
            capacities
                .filter(|&(_, bytes)| bytes / dtype.size() >= len)
                .min_by_key(|&(_, bytes)| bytes)
        };
        let mut buffer = match (best(&self.warm), best(&self.cold)) {
            (Some(warm), Some(cold)) if cold.1 < warm.1 => self.cold.remove(cold.0),
            (Some((index, _)), _) => self.warm.remove(index),
            (None, Some((index, _))) => self.cold.remove(index),
            (None, None) => {
                (self.grew, self.allocations) = (true, self.allocations + 1);
                self.device.zeros(dtype, len)?
            }
        };
        let fits = buffer.reuse(dtype, len);
        debug_assert!(fits);
        Ok(buffer)
    }

    pub(crate) fn give(&mut self, buffer: impl Into<Option<Buffer>>) {
        self.warm.extend(buffer.into());
    }

    /// Frees all buffers. Call it between passes.
    pub(crate) fn clear(&mut self) {
        self.cold.clear();
    }

    pub(crate) fn end_pass(&mut self) {
        if std::mem::take(&mut self.grew) {
            self.cold.clear();
        }
        self.cold.append(&mut self.warm);
        // Equal passes then get equal addresses, which replaying a CUDA graph depends on.
        self.cold.sort_unstable_by_key(|buffer| buffer.span().address());
    }

    /// The size of the free buffers, which between passes are all.
    pub(crate) fn bytes(&self) -> usize {
        self.warm.iter().chain(&self.cold).map(Buffer::capacity).sum()
    }
}
