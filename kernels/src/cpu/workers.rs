//! Runs numbered tasks on a fixed set of threads, and lends them memory that is kept between calls.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::thread_pool::{Padded, ThreadPool, lock};
use crate::memory::{HostMemory, Storage};
use crate::{Error, Result};

pub(super) struct Workers {
    /// All threads but the caller's, which works too.
    pool: ThreadPool,
    /// One per thread, so that it stays in that core's cache.
    private: Vec<Mutex<Option<HostMemory>>>,
    spare: Mutex<Vec<HostMemory>>,
    /// While someone asks, the number of tasks in each parallel stage.
    stages: Mutex<Option<Vec<usize>>>,
}

impl Workers {
    pub(super) fn new(threads: usize) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if threads == 0 { cores() } else { threads };
        if threads > 4096 {
            return Err(Error::Threads(format!("{threads} is more than the limit of 4096")));
        }
        Ok(Self {
            pool: ThreadPool::new(threads - 1)
                .map_err(|error| Error::Threads(error.to_string()))?,
            private: (0..threads).map(|_| Mutex::default()).collect(),
            spare: Mutex::default(),
            stages: Mutex::default(),
        })
    }

    pub(super) fn threads(&self) -> usize {
        self.private.len()
    }

    pub(super) fn count_tasks(&self, work: &mut dyn FnMut()) -> Vec<usize> {
        *lock(&self.stages) = Some(Vec::new());
        work();
        lock(&self.stages).take().unwrap_or_default()
    }

    /// Into how many parts to cut each of `tasks`, so that all threads stay busy to the end.
    pub(super) fn parts_wanted(&self, tasks: usize) -> usize {
        (4 * (self.threads() - 1)).min(2 * self.threads() + 4).div_ceil(tasks).max(1)
    }

    /// Runs `task(i)` once for each `i` below `tasks`.
    pub(super) fn run(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        self.spread(tasks, &|_, index| task(index));
    }

    /// Runs `task(i, item)` for each item, such as the `chunks_mut` of an output.
    pub(super) fn for_each<T: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(usize, T) + Sync,
    ) {
        let items: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
        self.run(items.len(), |index| {
            if let Some(item) = lock(&items[index]).take() {
                task(index, item);
            }
        });
    }

    /// As [`Self::run`], and lends each task slices of the given lengths, with stale contents.
    pub(super) fn run_with<const N: usize>(
        &self,
        tasks: usize,
        lengths: [usize; N],
        task: impl Fn(usize, [&mut [f32]; N]) + Sync,
    ) -> Result<()> {
        let rounded = lengths.map(|len| len.next_multiple_of(16));
        let bytes = 4 * rounded.iter().sum::<usize>();
        for slot in self.private.iter().take(tasks) {
            let mut slot = lock(slot);
            if slot.as_ref().is_none_or(|memory| memory.bytes() < bytes) {
                // Whole huge pages are contiguous, so they spread evenly over the cache's sets.
                *slot = Some(HostMemory::zeroed((bytes + 1).next_multiple_of(2 << 20))?);
            }
        }
        self.spread(tasks, &|thread, index| {
            let mut slot = lock(&self.private[thread]);
            let mut rest = slot.as_mut().map(HostMemory::floats_mut).unwrap_or_default();
            let slices = std::array::from_fn(|i| {
                let (part, tail) = std::mem::take(&mut rest).split_at_mut(rounded[i]);
                rest = tail;
                &mut part[..lengths[i]]
            });
            task(index, slices);
        });
        Ok(())
    }

    /// Lends `len` floats with stale contents, for all of an operation's tasks to share.
    pub(super) fn scratch(&self, len: usize) -> Result<Scratch<'_>> {
        if len == 0 {
            return Ok(Scratch { memory: None, len, home: &self.spare });
        }
        let mut spare = lock(&self.spare);
        spare.sort_by_key(HostMemory::bytes);
        let memory = match spare.iter().position(|memory| memory.bytes() >= 4 * len) {
            Some(index) => spare.remove(index),
            None => {
                // The new block replaces one that is too small, so the list does not grow.
                spare.pop();
                HostMemory::zeroed((4 * len).next_power_of_two())?
            }
        };
        Ok(Scratch { memory: Some(memory), len, home: &self.spare })
    }

    fn spread(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        lock(&self.stages).iter_mut().for_each(|stages| stages.push(tasks));
        let threads = self.threads().min(tasks);
        if threads <= 1 {
            return (0..tasks).for_each(|index| task(0, index));
        }
        // Each thread starts on its own stretch, which keeps neighbouring tasks and one operation's
        // output in one core's cache, and then helps with the others'.
        let stretch = |thread: usize| thread * tasks / threads;
        let next: Vec<_> = (0..threads).map(|i| Padded(AtomicUsize::new(stretch(i)))).collect();
        let work = |thread: usize| {
            for owner in (thread..threads).chain(0..thread) {
                let claims =
                    std::iter::repeat_with(|| next[owner].0.fetch_add(1, Ordering::Relaxed));
                claims.take_while(|&i| i < stretch(owner + 1)).for_each(|i| task(thread, i));
            }
        };
        self.pool.run(threads, &work);
    }
}

/// Memory from [`Workers::scratch`], which goes back there when dropped.
pub(super) struct Scratch<'a> {
    memory: Option<HostMemory>,
    len: usize,
    home: &'a Mutex<Vec<HostMemory>>,
}

impl Scratch<'_> {
    /// For tasks to write to, while nothing reads it.
    pub(super) fn shared(&self) -> Shared<'_, f32> {
        let start = self
            .memory
            .as_ref()
            .map_or(std::ptr::dangling_mut(), |memory| memory.address() as *mut f32);
        Shared { start, len: self.len, borrow: std::marker::PhantomData }
    }
}

impl Deref for Scratch<'_> {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.memory.as_ref().map_or(&[], |memory| &memory.floats()[..self.len])
    }
}

impl DerefMut for Scratch<'_> {
    fn deref_mut(&mut self) -> &mut [f32] {
        self.memory.as_mut().map_or(&mut [], |memory| &mut memory.floats_mut()[..self.len])
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        lock(self.home).extend(self.memory.take());
    }
}

/// A slice that several tasks write at once, each in its own scattered places.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: std::marker::PhantomData<&'a mut [T]>,
}

// SAFETY: it stands for a `&mut [T]`, and `part` makes its callers keep their parts apart.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub(super) fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: std::marker::PhantomData }
    }

    #[inline(always)]
    pub(super) fn narrow(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start.wrapping_add(range.start), len: range.end - range.start, ..self }
    }

    pub(super) fn skip(self, count: usize) -> Self {
        let len = self.len;
        self.narrow(count..len)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// # Safety
    /// No other reference that overlaps `range` may be alive. The bounds are checked.
    #[inline(always)]
    pub(super) unsafe fn part(self, range: Range<usize>) -> &'a mut [T] {
        let part = self.narrow(range);
        // SAFETY: the range is in bounds, and the caller guarantees that it is exclusive.
        unsafe { std::slice::from_raw_parts_mut(part.start, part.len) }
    }
}
