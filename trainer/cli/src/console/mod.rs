//! What a person sees on the terminal and in the log.

mod failure;
mod log;
mod output;
mod profile;
mod progress;
mod summary;
mod table;
mod text;

pub use failure::fail_with_all;
pub use log::{error, install, log_to, start_log};
pub use output::stdout;
pub use profile::StepTimes;
pub use progress::{Progress, clock};
pub use summary::{Summary, outcome_text, say_how_to_continue};
pub use table::{figure, table};
pub use text::{class_names, counted, printable, printable_json, printable_lines, shown};
