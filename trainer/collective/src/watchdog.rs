//! A thread that ends the job for a rank which is stuck in a wait and cannot do so itself.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(500);

/// Dropping it ends the thread.
pub(crate) struct Watchdog(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Watchdog {
    /// Calls `abort` once `failure` names a cause, or `current_wait` has given one number for `timeout`.
    pub(crate) fn start(
        timeout: Duration,
        current_wait: impl Fn() -> Option<u64> + Send + 'static,
        failure: impl Fn() -> Option<String> + Send + 'static,
        abort: impl FnOnce(&str) + Send + 'static,
    ) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let watch = move || {
            // Looks are counted in place of the clock, which also runs while a job is suspended.
            let (mut last, mut waited) = (None, Duration::ZERO);
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let wait = current_wait();
                let goes_on = wait.is_some() && wait == last;
                (last, waited) = (wait, if goes_on { waited + INTERVAL } else { Duration::ZERO });
                if let Some(cause) = failure().or_else(|| (waited > timeout).then(|| late(timeout)))
                {
                    return abort(&cause);
                }
            }
        };
        Ok(Self(Some((stop, thread::Builder::new().name("watchdog".into()).spawn(watch)?))))
    }
}

fn late(timeout: Duration) -> String {
    format!(
        "another rank has not answered for {} s; it hangs, or its machine is gone. If it is only \
         slow, raise `dist_timeout`",
        timeout.as_secs()
    )
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
