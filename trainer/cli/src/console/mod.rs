//! What a person sees on standard error.

mod log;
mod progress;
mod text;

pub use log::{error, install, log_to, start_log};
pub use progress::{Progress, clock, headline};
pub use text::{counted, printable, printable_lines, shown};

/// Fails with one error that lists all of `errors`, if there are any.
pub fn fail_with_all(errors: &[String]) -> anyhow::Result<()> {
    anyhow::ensure!(errors.is_empty(), "{}", errors.join("\n\nerror: "));
    Ok(())
}
