//! What a person sees on standard error.

use std::io::Write;

use console::style;

/// Sends `tracing` events to standard error.
pub fn install() {
    let subscriber = tracing_subscriber::fmt().without_time().with_target(false);
    let _ = subscriber.with_writer(std::io::stderr).try_init();
}

/// Prints an error with its causes.
pub fn error(error: &anyhow::Error) {
    let label = style("error").for_stderr().red().bold();
    let _ = writeln!(std::io::stderr(), "{label}: {error:#}");
}
