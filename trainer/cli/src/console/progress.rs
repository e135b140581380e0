//! A run's progress: a bar on a terminal, and plain lines elsewhere and in the log.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use railkit_trainer::{BoxError, Event, Flow, Hook, Metrics, Row};

use super::log::share_with;

/// Of an evaluation's many figures, those that a line has room for.
const HEADLINE_METRICS: usize = 3;

pub struct Progress {
    has_bar: bool,
    bar: Option<ProgressBar>,
    epochs: u64,
    steps: u64,
    /// Images a second and the time left, as of the latest step.
    pace: String,
}

impl Progress {
    pub fn new(owns_console: bool) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let has_bar = owns_console && std::io::stderr().is_terminal() && !is_dumb;
        Self { has_bar, bar: None, epochs: 0, steps: 0, pace: String::new() }
    }

    fn log(&self, row: &Row) {
        let epoch = format!("epoch {}/{}", row.epoch + 1, self.epochs);
        if row.split != "train" {
            // Without training there are no epochs, and the result follows at once.
            if self.epochs > 0 {
                tracing::info!("{epoch}  {}  {}", row.split, headline(&row.values));
            }
            return;
        }
        let figure = |name| row.values.get(name).copied().unwrap_or(f64::NAN);
        let (loss, lr, step) = (figure("loss"), figure("lr"), row.step);
        let line = format!(
            "{epoch}  step {step}/{}  loss {loss:.4}  lr {lr:.2e}  {}",
            self.steps, self.pace
        );
        if self.has_bar { tracing::debug!("{line}") } else { tracing::info!("{line}") }
    }
}

impl Hook for Progress {
    fn on(&mut self, event: &Event<'_>) -> Result<Flow, BoxError> {
        match event {
            Event::Started { timeline, step, .. } => {
                (self.epochs, self.steps) = (timeline.epochs(), timeline.steps());
                if self.has_bar {
                    let style = ProgressStyle::with_template(
                        "{prefix} {wide_bar:.cyan} {pos}/{len}  {msg}",
                    )?;
                    let bar = ProgressBar::new(self.steps).with_style(style).with_position(*step);
                    self.bar = Some(bar);
                    share_with(self.bar.clone());
                }
            }
            Event::Stepped(now) => {
                self.pace = format!(
                    "{:.0} images/s  {} left",
                    now.samples_per_second,
                    clock(now.time_left)
                );
                if let Some(bar) = &self.bar {
                    let loss =
                        now.meters.get("loss").map_or(f64::NAN, |meter| meter.window_average());
                    bar.set_prefix(format!("epoch {}/{}", now.epoch + 1, self.epochs));
                    bar.set_message(format!("loss {loss:.3}  {}", self.pace));
                    bar.set_position(now.step);
                }
            }
            Event::Evaluating { split, .. } => {
                self.bar.iter().for_each(|bar| bar.set_message(format!("evaluating {split}")));
            }
            Event::Logged(row) => self.log(row),
            Event::Finished { .. } => {
                share_with(None);
                self.bar.take().inspect(|bar| bar.finish_and_clear());
            }
            _ => {}
        }
        Ok(Flow::Continue)
    }
}

/// The first few figures of an evaluation.
pub fn headline(metrics: &Metrics) -> String {
    let figures = metrics.iter().take(HEADLINE_METRICS);
    figures.map(|(name, value)| format!("{name} {value:.4}")).collect::<Vec<_>>().join("  ")
}

/// `1:02:03`, or `2:03` below an hour.
pub fn clock(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}
