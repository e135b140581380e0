//! `report.html`: one page with a run's curves, its scores per class, and its predictions beside the labels.
//!
//! The page has no script and loads nothing, so it can be mailed or opened on any machine.

mod chart;
mod html;
mod samples;
mod scores;

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use railkit_trainer::{BoxError, Ending, Event, Flow, Hook, Outcome, Row};
use railkit_vision::Dataset;

use self::chart::{Series, chart};
use self::html::{Text, figures};
use crate::data::results_file;

/// The figures of an evaluation that get a curve; the others are in the table.
const MAIN_FIGURES: [&str; 5] = ["AP", "AP50", "AP75", "accuracy", "top5"];

/// The report's name in a run folder.
pub const REPORT: &str = "report.html";

/// Writes the report when the run ends. `scored` is the split whose predictions it shows, by name,
/// and `config` is YAML that may be passed on.
pub fn hook(scored: Option<(String, Arc<Dataset>)>, config: String) -> impl Hook {
    move |event: &Event<'_>| -> Result<Flow, BoxError> {
        if let Event::Finished { outcome, folder, .. } = event {
            let scored = scored.as_ref().map(|(split, dataset)| (split.as_str(), &**dataset));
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
    scored: Option<(&str, &Dataset)>,
    config: &str,
) -> Result<()> {
    let name =
        std::path::absolute(folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <title>{name} - railkit</title>\n<style>\n{}</style>\n<h1>{name}</h1>\n",
        include_str!("report.css"),
        name = Text(&name),
    );
    summary(&mut page, outcome)?;
    curves(&mut page, &rows(&folder.join("metrics.jsonl"))?)?;
    if let Some((split, dataset)) = scored {
        scores::section(&mut page, &folder.join(results_file(dataset, split)), dataset)?;
    }
    writeln!(
        page,
        "<h2>Config</h2>\n<details><summary>without its paths</summary><pre>{}</pre></details>",
        Text(config)
    )?;
    page.push_str("</html>\n");
    Ok(railkit_checkpoint::write_atomically(folder.join(REPORT), page.as_bytes())?)
}

fn rows(path: &Path) -> Result<Vec<Row>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let read = || {
        anyhow::Ok(
            serde_json::Deserializer::from_slice(&fs::read(path)?)
                .into_iter()
                .collect::<Result<_, _>>()?,
        )
    };
    read().with_context(|| format!("cannot read {}", crate::console::shown(path)))
}

fn summary(page: &mut String, outcome: &Outcome) -> Result<()> {
    let ending = match outcome.ending {
        Ending::StoppedEarly => "Stopped early",
        Ending::Interrupted => "Interrupted",
        _ => "Finished",
    };
    write!(page, "<p>{ending} at step {}.", outcome.step)?;
    if outcome.skipped_steps > 0 {
        write!(
            page,
            " {} steps were skipped because a gradient was not finite.",
            outcome.skipped_steps
        )?;
    }
    if let Some(best) = &outcome.best {
        write!(
            page,
            " The best {} was {:.3}, after epoch {} (step {}).",
            Text(&best.metric),
            best.value,
            best.epoch + 1,
            best.step
        )?;
    }
    for row in &outcome.evaluations {
        let weights = if outcome.best.is_some() { " of the best weights" } else { "" };
        writeln!(page, "\n<h2>Scores{weights} on {}</h2>", Text(&row.split))?;
        figures(page, row.values.iter().map(|(name, &value)| (name.as_str(), value)))?;
    }
    Ok(())
}

fn curves(page: &mut String, rows: &[Row]) -> Result<()> {
    let mut series: Vec<(&str, Series)> = Vec::new();
    for row in rows {
        for (name, &value) in &row.values {
            let known = series
                .iter()
                .position(|(split, series)| *split == row.split && series.name == name);
            let index = known.unwrap_or_else(|| {
                series.push((&row.split, Series { name, points: Vec::new() }));
                series.len() - 1
            });
            series[index].1.points.extend(value.is_finite().then_some([row.step as f64, value]));
        }
    }
    let has_main_figures = |split: &str| {
        series.iter().any(|(of, series)| *of == split && MAIN_FIGURES.contains(&series.name))
    };
    let mut charts: Vec<(String, Vec<&Series>)> = Vec::new();
    for (split, series) in &series {
        let title = match (*split, series.name) {
            ("train", "lr") => "Learning rate".to_owned(),
            ("train", "loss") => "Loss".to_owned(),
            ("train", "grad_norm") => "Gradient norm".to_owned(),
            ("train", "loss_scale") => "Loss scale".to_owned(),
            ("train", name) if name.contains("loss") => "Parts of the loss".to_owned(),
            ("train", name) => name.replace('_', " "),
            (split, name) if MAIN_FIGURES.contains(&name) || !has_main_figures(split) => {
                format!("Scores on {split}")
            }
            _ => continue,
        };
        match charts.iter_mut().find(|(known, _)| *known == title) {
            Some((_, members)) => members.push(series),
            None => charts.push((title, vec![series])),
        }
    }
    if !charts.is_empty() {
        charts.sort_by_key(|(title, _)| !title.starts_with("Scores"));
        page.push_str("<h2>Curves</h2>\n<div class=charts>\n");
        charts.iter().try_for_each(|(title, series)| chart(page, title, series))?;
        page.push_str("</div>\n");
    }
    Ok(())
}
