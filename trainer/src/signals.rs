//! Saving before SIGINT or SIGTERM ends the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{BoxError, Error, Event, Flow, Hook, Result};

/// Launchers such as `timeout` deliver one request twice: to the process and to its group.
const ECHO_TIME: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A hook that interrupts the run, with a checkpoint, after SIGINT or SIGTERM.
///
/// A further SIGINT, a second or more later, ends the process at once, as does either signal
/// once the hook is dropped.
#[derive(Debug)]
pub struct Signals {
    received: Arc<AtomicBool>,
    dropped: Arc<AtomicBool>,
}

impl Signals {
    /// Installs the handlers, which belong to the whole process.
    pub fn install() -> Result<Self> {
        let [received, impatient, dropped] = [(); 3].map(|()| Arc::new(AtomicBool::new(false)));
        flag::register_conditional_default(SIGINT, impatient.clone()).map_err(Error::Signals)?;
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, dropped.clone()).map_err(Error::Signals)?;
            flag::register(signal, received.clone()).map_err(Error::Signals)?;
        }
        let signals = Self { received: received.clone(), dropped: dropped.clone() };
        let watch = move || {
            while !received.load(Ordering::Relaxed) {
                if dropped.load(Ordering::Relaxed) {
                    return;
                }
                thread::sleep(POLL_INTERVAL);
            }
            tracing::warn!("saving a checkpoint before stopping; Ctrl-C again stops at once");
            thread::sleep(ECHO_TIME);
            impatient.store(true, Ordering::Relaxed);
        };
        thread::Builder::new().name("signals".into()).spawn(watch).map_err(Error::Signals)?;
        Ok(signals)
    }
}

impl Hook for Signals {
    fn on(&mut self, _: &Event<'_>) -> Result<Flow, BoxError> {
        Ok(if self.received.load(Ordering::Relaxed) { Flow::Interrupt } else { Flow::Continue })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.dropped.store(true, Ordering::Relaxed);
    }
}
