use memmap2::MmapMut;

use super::Storage;
use crate::element::Place;
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, page-aligned main memory that goes straight back to the system when dropped.
pub(crate) struct HostMemory {
    _map: MmapMut,
    address: usize,
    bytes: usize,
}

impl HostMemory {
    pub(crate) fn zeroed(bytes: usize) -> Result<Self> {
        // Pages that are never touched cost nothing, so the slack for alignment is free.
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { 64 };
        let mut map = MmapMut::map_anon(bytes.saturating_add(alignment))
            .map_err(|_| Error::OutOfMemory { place: Place::Host, bytes })?;
        let offset = map.as_ptr().align_offset(alignment);
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGE {
            // Only a hint: without huge pages the kernels are slower, not wrong.
            let _ = map.advise_range(memmap2::Advice::HugePage, offset, bytes);
        }
        Ok(Self { address: map.as_mut_ptr() as usize + offset, _map: map, bytes })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn floats(&self) -> &[f32] {
        // SAFETY: the map holds `bytes` initialised bytes from the aligned `address` on.
        unsafe { std::slice::from_raw_parts(self.address as *const f32, self.bytes / 4) }
    }

    pub(crate) fn floats_mut(&mut self) -> &mut [f32] {
        // SAFETY: the map holds `bytes` initialised bytes from the aligned `address` on.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut f32, self.bytes / 4) }
    }
}

// SAFETY: the mapping is private, does not move, and `address` is aligned within it.
unsafe impl Storage for HostMemory {
    fn address(&self) -> usize {
        self.address
    }
}
