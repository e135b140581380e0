//! The few messages that have no caller to be returned to.

use std::fmt::Display;

#[cfg(feature = "tracing")]
pub(crate) fn warn(message: &dyn Display) {
    tracing::warn!("{message}");
}

#[cfg(feature = "tracing")]
pub(crate) fn error(message: &dyn Display) {
    tracing::error!("{message}");
}

#[cfg(not(feature = "tracing"))]
pub(crate) use self::error as warn;

#[cfg(not(feature = "tracing"))]
pub(crate) fn error(message: &dyn Display) {
    use std::io::Write;
    // `eprintln!` would panic if standard error is closed.
    let _ = writeln!(std::io::stderr(), "railkit-checkpoint: {message}");
}
