//! Noticing SIGINT, SIGTERM and SIGHUP, so that `predict` can save before it stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

pub(super) struct Signals(Arc<AtomicBool>);

impl Signals {
    pub fn install() -> std::io::Result<Self> {
        let received = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()) {
            signal_hook::flag::register(signal, received.clone())?;
        }
        Ok(Self(received))
    }

    pub fn received(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// SIGHUP, unless Linux says that it is ignored, as under `nohup`.
#[cfg(unix)]
fn hangup() -> Option<i32> {
    let (signal, status) =
        (signal_hook::consts::SIGHUP, std::fs::read_to_string("/proc/self/status"));
    let mask =
        status.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    (ignored >> (signal - 1) & 1 == 0).then_some(signal)
}

#[cfg(not(unix))]
fn hangup() -> Option<i32> {
    None
}
