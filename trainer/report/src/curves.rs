//! Which logged figures share a chart.

use crate::Row;
use crate::chart::{Chart, Series};

/// The figures of an evaluation that get a curve; the others are in the table.
pub(crate) const MAIN_FIGURES: [&str; 6] =
    ["AP", "AP50", "AP75", "balanced_accuracy", "accuracy", "macro_f1"];

/// The charts of the scores, and then those of training.
pub(crate) fn charts(log: &[Row]) -> Vec<Chart<'_>> {
    let mut series = series(log);
    // A single point is no curve, and the scores at the top have its value.
    series.retain(|(_, series)| series.points.len() > 1);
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
    charts.sort_by_key(|(title, _)| !title.starts_with("Scores"));
    charts.into_iter().map(|(title, series)| Chart::over_time(title, "step", &series)).collect()
}

/// Each figure's values over the steps, with its split.
fn series(log: &[Row]) -> Vec<(&str, Series<'_>)> {
    let mut all: Vec<(&str, Series)> = Vec::new();
    for row in log {
        for (name, value) in &row.values {
            let known = all.iter().position(|(split, one)| *split == row.split && one.name == name);
            let index = known.unwrap_or_else(|| {
                all.push((&row.split, Series { name, points: Vec::new(), class: None }));
                all.len() - 1
            });
            all[index].1.points.extend(value.is_finite().then_some([row.step as f64, *value]));
        }
    }
    all
}
