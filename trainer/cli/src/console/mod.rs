//! What a person sees on the terminal and in the log.

mod failure;
mod log;
mod output;
mod progress;
mod text;

pub use failure::fail_with_all;
pub use log::{error, install, log_to, start_log};
pub use output::stdout;
pub use progress::{Progress, clock, headline};
pub use text::{counted, printable, printable_json, printable_lines, shown};
