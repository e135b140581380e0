//! What a person sees on standard error.

mod log;
mod progress;

pub use log::{error, install, log_to, printable, start_log};
pub use progress::{Progress, clock, headline};

/// Fails with one error that lists all of `errors`, if there are any.
pub fn fail_with_all(errors: &[String]) -> anyhow::Result<()> {
    anyhow::ensure!(errors.is_empty(), "{}", errors.join("\n\nerror: "));
    Ok(())
}
