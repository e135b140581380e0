//! Scores under the names that they have in `metrics.jsonl`, in TensorBoard and for `best_metric`.
//!
//! The first name picks the best model. A figure of one class is named `FIGURE/CLASS`, and only a
//! class that has labels gets one, so every evaluation of a split has the same names.

use railkit_trainer::{Metrics, Row};
use railkit_vision::eval::{Accuracy, BoxScores};

pub(crate) fn of_boxes(scores: &BoxScores) -> Metrics {
    let labelled = scores.classes.iter().filter(|class| class.boxes > 0);
    let by_class = labelled.map(|class| (format!("AP/{}", class.category.name), class.ap));
    named(&scores.stats).chain(by_class).collect()
}

/// A class that was never predicted has a precision of 0, as in scikit-learn.
pub(crate) fn of_classes(accuracy: &Accuracy) -> Metrics {
    let by_class = accuracy.classes.iter().filter(|class| class.images > 0).flat_map(|class| {
        let figures = [("precision", class.precision()), ("recall", class.recall())];
        figures.map(|(figure, value)| {
            (format!("{figure}/{}", class.category.name), value.unwrap_or(0.0))
        })
    });
    named(&accuracy.stats()).chain(by_class).collect()
}

pub(crate) fn is_of_one_class(name: &str) -> bool {
    name.contains('/')
}

/// `row` for a page, which has tables of its own for the figures of each class.
pub(crate) fn report_row(row: &Row) -> railkit_report::Row {
    let values = row.values.iter().filter(|(name, _)| !is_of_one_class(name));
    railkit_report::Row::new(&row.split, row.step, values.map(|(name, &value)| (name, value)))
}

fn named(stats: &[(&str, f64)]) -> impl Iterator<Item = (String, f64)> {
    stats.iter().map(|&(name, value)| (name.to_owned(), value))
}
