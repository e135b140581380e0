//! Writing a run's `report.html` when it ends.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use railkit_report::{Predictions, Report};
use railkit_trainer::{BoxError, Ending, Event, Flow, Hook, Outcome, Row};
use railkit_vision::Dataset;

use crate::console::shown;
use crate::data::{ImageScores, Scores};

/// The report's name in a run folder.
pub const REPORT: &str = "report.html";

/// Writes the report when the run ends. `scored` is the split whose predictions it shows, with the
/// place where its evaluator leaves the best weights' scores. `config` is YAML that may be passed on.
pub fn hook<'a>(
    scored: Option<(&'a Dataset, &'a RefCell<Option<Scores>>)>,
    config: String,
) -> impl Hook + 'a {
    move |event: &Event<'_>| -> Result<Flow, BoxError> {
        if let Event::Finished { outcome, folder, .. } = event {
            let kept = scored.map(|(dataset, kept)| (dataset, kept.borrow()));
            let scored = kept.as_ref().and_then(|(dataset, kept)| Some((*dataset, kept.as_ref()?)));
            write(folder, outcome, scored, &config).map_err(|error| {
                format!("the run's other files are saved, but not its report: {error:#}")
            })?;
        }
        Ok(Flow::Continue)
    }
}

fn write(
    folder: &Path,
    outcome: &Outcome,
    scored: Option<(&Dataset, &Scores)>,
    config: &str,
) -> Result<()> {
    let absolute = std::path::absolute(folder)?;
    let mut report = Report::new(absolute.file_name().unwrap_or_default().to_string_lossy());
    report.summary = summary(outcome);
    report.evaluations = outcome.evaluations.iter().map(report_row).collect();
    report.of_best_weights = outcome.best.is_some();
    report.log = logged_rows(&folder.join("metrics.jsonl"))?.iter().map(report_row).collect();
    report.predictions = scored.map(|(dataset, scores)| match &scores.by_image {
        ImageScores::Boxes(matches) => (dataset, Predictions::Boxes(matches)),
        ImageScores::Classes(answers) => (dataset, Predictions::Classes(answers)),
    });
    report.config = config.into();
    Ok(railkit_checkpoint::write_atomically(folder.join(REPORT), report.to_html()?.as_bytes())?)
}

fn report_row(row: &Row) -> railkit_report::Row {
    let values = row.values.iter().map(|(name, &value)| (name, value));
    railkit_report::Row::new(&row.split, row.step, values)
}

/// The file also has the rows from before a resume.
fn logged_rows(path: &Path) -> Result<Vec<Row>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let read = || -> Result<_> {
        let bytes = fs::read(path)?;
        Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}", shown(path)))
}

fn summary(outcome: &Outcome) -> String {
    let ending = match outcome.ending {
        Ending::StoppedEarly => "Stopped early",
        Ending::Interrupted => "Interrupted",
        _ => "Finished",
    };
    let mut text = format!("{ending} at step {}.", outcome.step);
    if let skipped @ 1.. = outcome.skipped_steps {
        text += &format!(" {skipped} steps were skipped because a gradient was not finite.");
    }
    if let Some(best) = &outcome.best {
        let (metric, value, epoch, step) = (&best.metric, best.value, best.epoch + 1, best.step);
        text += &format!(" The best {metric} was {value:.3}, after epoch {epoch} (step {step}).");
    }
    text
}
