//! What a run reports when it ends: `summary.json`, `report.html` and its last lines.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use railkit_report::{Predictions, Report};
use railkit_trainer::{BoxError, Ending, Event, Flow, Hook, Outcome, Row, Timeline};
use railkit_vision::Dataset;

use super::inputs::SplitLoader;
use crate::console::{self, clock, counted};
use crate::data::metrics::report_row;
use crate::data::{ImageScores, Scores};
use crate::run_summary::{RunSummary, SUMMARY, logged_rows};
use crate::runs::REPORT;

/// The hook that writes both files.
pub struct Reporter<'a> {
    folder: &'a Path,
    /// The scored splits. The report shows the predictions for the first.
    splits: Vec<(String, &'a Dataset)>,
    /// Where that split's evaluator leaves the best weights' scores.
    kept: Option<&'a RefCell<Option<Scores>>>,
    /// YAML that may be passed on.
    config: String,
    /// Whether it was `--time` that interrupted the run.
    ran_out_of_time: &'a Cell<bool>,
    /// `None` in an evaluation without training.
    timeline: Option<Timeline>,
}

impl Hook for Reporter<'_> {
    fn on(&mut self, event: &Event<'_>) -> Result<Flow, BoxError> {
        match event {
            Event::Started { timeline, .. } => {
                self.timeline = Some(**timeline);
                // If this start is killed, the end of an earlier one must not pass for its own.
                let earlier = self.folder.join(SUMMARY);
                earlier.exists().then(|| std::fs::remove_file(earlier)).transpose()?;
            }
            Event::Finished { outcome, .. } => self.write(outcome).map_err(|error| {
                format!("the run's other files are saved, but not its report: {error:#}")
            })?,
            _ => {}
        }
        Ok(Flow::Continue)
    }
}

impl<'a> Reporter<'a> {
    pub fn new(
        folder: &'a Path,
        splits: &'a [SplitLoader],
        kept: Option<&'a RefCell<Option<Scores>>>,
        config: String,
        ran_out_of_time: &'a Cell<bool>,
    ) -> Self {
        let splits = splits.iter().map(|one| (one.split.to_string(), &**one.loader.dataset()));
        Self { folder, splits: splits.collect(), kept, config, ran_out_of_time, timeline: None }
    }

    fn write(&self, outcome: &Outcome) -> Result<()> {
        // The file also has the rows from before a resume.
        let rows = logged_rows(self.folder)?;
        let kept = self.kept.map(RefCell::borrow);
        let scores = kept.as_ref().and_then(|kept| kept.as_ref());
        let summary = self.summary(outcome, &rows, scores)?;
        summary.write(self.folder)?;

        let absolute = std::path::absolute(self.folder)?;
        let mut report = Report::new(absolute.file_name().unwrap_or_default().to_string_lossy());
        report.generator = "railkit train".into();
        report.summary = self.in_words(&summary);
        report.evaluations = outcome.evaluations.iter().map(report_row).collect();
        report.of_best_weights = outcome.best.is_some();
        report.log = rows.iter().map(report_row).collect();
        if let Some(((split, dataset), scores)) = self.splits.first().zip(scores) {
            report.predicted_split.clone_from(split);
            report.predictions = Some(match &scores.by_image {
                ImageScores::Boxes(matches) => (dataset, Predictions::Boxes(matches)),
                ImageScores::Classes(answers) => (dataset, Predictions::Classes(answers)),
            });
        }
        report.config.clone_from(&self.config);
        let page = report.to_html()?;
        Ok(railkit_checkpoint::write_atomically(self.folder.join(REPORT), page.as_bytes())?)
    }

    fn summary(
        &self,
        outcome: &Outcome,
        rows: &[Row],
        kept: Option<&Scores>,
    ) -> Result<RunSummary> {
        // The files know of best weights that an earlier start has found.
        let mut summary = RunSummary::from_files(self.folder, rows, None);
        summary.ending = match outcome.ending {
            Ending::Interrupted if self.ran_out_of_time.get() => Some("out_of_time".into()),
            ending => serde_json::to_value(ending)?.as_str().map(str::to_owned),
        };
        (summary.step, summary.skipped_steps) = (outcome.step, outcome.skipped_steps);
        summary.best.clone_from(&outcome.best);
        match self.timeline {
            Some(timeline) => summary.epochs = outcome.step / timeline.steps_per_epoch(),
            None => {
                (summary.epochs, summary.weights) = (0, None);
                summary.threshold = kept.and_then(|scores| scores.threshold);
                summary.splits.clear();
            }
        }
        outcome.evaluations.iter().for_each(|row| summary.set_scores(row));
        self.splits.iter().for_each(|(split, dataset)| summary.set_images(split, dataset));
        Ok(summary)
    }

    fn in_words(&self, summary: &RunSummary) -> String {
        if self.timeline.is_none() {
            let images: usize = self.splits.iter().map(|(_, dataset)| dataset.len()).sum();
            return format!("An evaluation on {}, without training.", counted(images, "image"));
        }
        let mut ending = summary.ending.as_deref().unwrap_or_default().replace('_', " ");
        ending.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        let (epochs, steps) = (counted(summary.epochs, "epoch"), counted(summary.step, "step"));
        let time = summary.seconds.map(Duration::from_secs_f64);
        let time = time.map(|time| format!(", which took {}", clock(time))).unwrap_or_default();
        let mut text = format!("{ending} after {epochs} ({steps}){time}.");
        if let skipped @ 1.. = summary.skipped_steps {
            text += &format!(" {skipped} steps were skipped because a gradient was not finite.");
        }
        if let Some(best) = &summary.best {
            let (metric, value, epoch) = (&best.metric, best.value, best.epoch + 1);
            text += &format!(" The best {metric} was {value:.3}, after epoch {epoch}.");
        }
        text
    }
}

/// Prints the result on standard output. `kept` are the scores of the best weights.
pub fn print(
    outcome: &Outcome,
    kept: Option<Scores>,
    folder: &Path,
    took: Duration,
    as_json: bool,
) -> Result<()> {
    let table = kept.map(|scores| scores.table).unwrap_or_default();
    let has_ended = outcome.ending != Ending::Interrupted;
    let mut text = has_ended.then(|| console::outcome_text(outcome, table, folder, took));
    if as_json {
        let summary = RunSummary::read(folder)?.context("the run's summary is gone")?;
        text = Some(console::printable_json(&summary.to_json(folder)?.to_string()));
    }
    Ok(text.map_or(Ok(()), |text| writeln!(console::stdout(), "{text}"))?)
}
