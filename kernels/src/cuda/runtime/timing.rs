//! Times work on the GPU. That work is run repeatedly, and dropped if it fails, so no other thread's
//! commands may be queued with it.

use std::thread;

use super::{Event, Gpu, lock};
use crate::Result;

const RUNS: u8 = 5;

/// While it lives, other threads wait for the queue.
struct Reservation<'a>(&'a Gpu);

impl<'a> Reservation<'a> {
    fn new(gpu: &'a Gpu) -> Result<Self> {
        let mut queue = gpu.lock_queue();
        queue.flush(&gpu.context, &gpu.stream)?;
        queue.reserved_for = Some(thread::current().id());
        Ok(Self(gpu))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(&self.0.queue).release();
        self.0.queue_released.notify_all();
    }
}

impl Gpu {
    /// The mean time of `work` in milliseconds, after one run to warm up. It may run any number
    /// of times.
    pub(in crate::cuda) fn time(&self, mut work: impl FnMut() -> Result<()>) -> Result<f32> {
        self.check()?;
        let _wait = self.waits.begin();
        let _alone = Reservation::new(self)?;
        work()?;
        self.flush()?;
        let (start, end) = (Event::timed()?, Event::timed()?);
        self.on_stream(|stream| start.record(stream))?;
        (0..RUNS).try_for_each(|_| work())?;
        self.lock_queue().flush_twice(&self.stream, &start)?;
        self.on_stream(|stream| end.record(stream))?;
        Ok(end.milliseconds_since(&start)? / f32::from(RUNS))
    }
}
