//! A tensor's memory. Filling fresh memory is bound by page faults, so large buffers ask for huge pages.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed bytes, aligned for every element type.
pub(crate) struct Buffer {
    memory: Memory,
    len: usize,
}

enum Memory {
    Heap(Vec<u64>),
    Mapped(MmapMut),
}

impl Buffer {
    /// `None` if the system refuses the memory.
    pub fn zeroed(len: usize) -> Option<Self> {
        if len < HUGE_PAGE {
            return Some(Self { memory: Memory::Heap(vec![0; len.div_ceil(8)]), len });
        }
        // Linux aligns a mapping to huge pages only if its length is a multiple of one.
        let map = MmapMut::map_anon(len.checked_next_multiple_of(HUGE_PAGE)?).ok()?;
        // Only whole pages, so that the tail wastes nothing. Without huge pages the buffer is merely slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, 0, len - len % HUGE_PAGE);
        Some(Self { memory: Memory::Mapped(map), len })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.memory {
            Memory::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Memory::Mapped(map) => &map[..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Heap(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
            Memory::Mapped(map) => &mut map[..self.len],
        }
    }
}
