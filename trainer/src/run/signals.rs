//! Saving before a signal ends the process.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{BoxError, Error, Event, Flow, Hook, Result};

/// Launchers such as `timeout` deliver one request twice: to the process and to its group.
const REPEAT_GRACE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Handlers cannot be taken back, so they are installed once and steered through these flags.
static HANDLERS: Mutex<Option<Handlers>> = Mutex::new(None);

struct Handlers {
    flags: Flags,
    subscription: Weak<Subscription>,
}

#[derive(Clone, Debug, Default)]
struct Flags {
    received: Arc<AtomicBool>,
    /// SIGINT ends the process.
    exits_on_sigint: Arc<AtomicBool>,
    /// Any of the signals ends the process.
    exits_on_any: Arc<AtomicBool>,
}

/// Lives as long as any [`Signals`] does.
#[derive(Debug)]
struct Subscription {
    flags: Flags,
}

/// A hook that interrupts the run, with a checkpoint, after SIGINT, SIGTERM or SIGHUP.
///
/// A further SIGINT, a second or more later, ends the process at once, as does any of them while
/// there is no such hook. Under `nohup`, SIGHUP stays ignored.
#[derive(Clone, Debug)]
pub struct Signals(Arc<Subscription>);

impl Signals {
    /// Starts to catch the signals, for the whole process.
    pub fn install() -> Result<Self> {
        let mut handlers = HANDLERS.lock().unwrap_or_else(PoisonError::into_inner);
        let handlers = match &mut *handlers {
            Some(handlers) => handlers,
            none => none.insert(Handlers::register().map_err(Error::Signals)?),
        };
        if let Some(subscription) = handlers.subscription.upgrade() {
            return Ok(Self(subscription));
        }
        let Flags { received, exits_on_sigint, exits_on_any } = &handlers.flags;
        for flag in [received, exits_on_sigint, exits_on_any] {
            flag.store(false, Ordering::Relaxed);
        }
        let subscription = Arc::new(Subscription { flags: handlers.flags.clone() });
        handlers.subscription = Arc::downgrade(&subscription);
        let weak = handlers.subscription.clone();
        let thread = thread::Builder::new().name("signals".into());
        thread.spawn(move || acknowledge(&weak)).map_err(Error::Signals)?;
        Ok(Self(subscription))
    }

    /// Whether a signal has asked the process to stop.
    pub fn received(&self) -> bool {
        self.0.flags.received.load(Ordering::Relaxed)
    }
}

impl Handlers {
    fn register() -> std::io::Result<Self> {
        let flags = Flags::default();
        flag::register_conditional_default(SIGINT, flags.exits_on_sigint.clone())?;
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
            flag::register_conditional_default(signal, flags.exits_on_any.clone())?;
            flag::register(signal, flags.received.clone())?;
        }
        Ok(Self { flags, subscription: Weak::new() })
    }
}

/// Tells the user that the signal has arrived, and lets the next one end the process.
fn acknowledge(subscription: &Weak<Subscription>) {
    loop {
        match subscription.upgrade().map(Signals) {
            None => return,
            Some(signals) if signals.received() => break,
            Some(_) => {}
        }
        thread::sleep(POLL_INTERVAL);
    }
    tracing::warn!("saving before stopping; Ctrl-C again stops at once");
    thread::sleep(REPEAT_GRACE);
    if let Some(subscription) = subscription.upgrade() {
        subscription.flags.exits_on_sigint.store(true, Ordering::Relaxed);
    }
}

/// SIGHUP, unless the process was started to outlive its terminal.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe interface tells whether a signal is ignored")]
fn hangup() -> Option<c_int> {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only writes to it.
    let present = unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut present);
        present
    };
    (present.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
}

#[cfg(not(unix))]
fn hangup() -> Option<c_int> {
    None
}

impl Hook for Signals {
    fn on(&mut self, _: &Event<'_>) -> Result<Flow, BoxError> {
        Ok(if self.received() { Flow::Interrupt } else { Flow::Continue })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.flags.exits_on_any.store(true, Ordering::Relaxed);
    }
}
