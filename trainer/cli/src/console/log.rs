//! `tracing` events: everything to the rank's log file, and what a person needs to standard error.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use console::style;
use indicatif::ProgressBar;
use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::failure::describe;
use super::text::printable_message;
use super::{printable_lines, shown};

/// The modules whose events are tables. They escape the names in them, and all their line breaks
/// are meant.
const TABLES: [&str; 2] = ["railkit::console::summary", "railkit::console::profile"];

/// The state behind the process's one subscriber.
struct Sinks {
    /// Whether another rank speaks for this machine.
    muted: bool,
    bar: Option<ProgressBar>,
    file: Option<File>,
    /// Lines from before the run folder was open; `None` in commands that keep no log.
    early: Option<String>,
}

static SINKS: Mutex<Sinks> = Mutex::new(Sinks { muted: false, bar: None, file: None, early: None });

fn sinks() -> MutexGuard<'static, Sinks> {
    SINKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes this module the receiver of `tracing` events, unless the program has its own.
pub fn install() {
    let subscriber = tracing_subscriber::registry().with(Router { started: Instant::now() });
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Starts the log of a run, whose lines wait for [`log_to`].
pub fn start_log(muted: bool) {
    *sinks() = Sinks { muted, bar: None, file: None, early: Some(heading()) };
}

/// When the run was started, with which version, and by what command line.
fn heading() -> String {
    let quoted = |word: String| shlex::try_quote(&word).unwrap_or_default().into_owned();
    let words: Vec<String> = std::env::args_os().map(shown).map(quoted).collect();
    let now = jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S %:z");
    format!("{now}  railkit {}\n$ {}\n", env!("CARGO_PKG_VERSION"), words.join(" "))
}

pub fn log_to(mut file: File) -> std::io::Result<()> {
    let mut sinks = sinks();
    file.write_all(sinks.early.take().unwrap_or_default().as_bytes())?;
    sinks.file = Some(file);
    Ok(())
}

/// Lets lines pass above `bar` without tearing it.
pub(super) fn share_with(bar: Option<ProgressBar>) {
    sinks().bar = bar;
}

/// Prints an error with its causes, on any rank.
pub fn error(error: &anyhow::Error) {
    let mut sinks = sinks();
    sinks.bar.take().inspect(|bar| bar.finish_and_clear());
    let text = describe(error);
    sinks.record(&format!("ERROR {text}"));
    let _ = writeln!(std::io::stderr(), "{}: {text}", style("error").for_stderr().red().bold());
}

impl Sinks {
    fn record(&mut self, line: &str) {
        if let Some(file) = &mut self.file {
            // A full disk is reported by the next checkpoint, and must not end the run here.
            let _ = writeln!(file, "{line}");
        } else if let Some(early) = &mut self.early {
            let _ = writeln!(early, "{line}");
        }
    }
}

struct Router {
    started: Instant,
}

impl<S: Subscriber> Layer<S> for Router {
    fn enabled(&self, metadata: &tracing::Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= Level::DEBUG
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let is_table = event.metadata().module_path().is_some_and(|path| TABLES.contains(&path));
        let text = if is_table { printable_lines(&text) } else { printable_message(&text) };
        let level = *event.metadata().level();
        let mut sinks = sinks();
        sinks.record(&format!("{:9.2}s {level:5} {text}", self.started.elapsed().as_secs_f64()));
        let line = match level {
            Level::ERROR => format!("{}: {text}", style("error").for_stderr().red().bold()),
            _ if sinks.muted => return,
            Level::WARN => format!("{}: {text}", style("warning").for_stderr().yellow().bold()),
            Level::INFO if event.metadata().target() == railkit_trainer::IMPORTANT => {
                style(text).for_stderr().bold().to_string()
            }
            Level::INFO if event.metadata().target() != railkit_trainer::DETAILS => text,
            _ => return,
        };
        let print = || drop(writeln!(std::io::stderr(), "{line}"));
        sinks.bar.as_ref().map_or_else(print, |bar| bar.suspend(print));
    }
}
