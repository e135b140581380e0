//! Lets another thread see that a call of the driver does not return, without calling the driver.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(in crate::cuda) struct Waits {
    begun: AtomicU64,
    ended: AtomicU64,
}

pub(super) struct Wait<'a>(&'a Waits);

impl Waits {
    pub(super) fn begin(&self) -> Wait<'_> {
        self.begun.fetch_add(1, Relaxed);
        Wait(self)
    }

    /// How many have ended, if one is under way.
    pub(in crate::cuda) fn current(&self) -> Option<u64> {
        let ended = self.ended.load(Relaxed);
        (self.begun.load(Relaxed) > ended).then_some(ended)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
    }
}
