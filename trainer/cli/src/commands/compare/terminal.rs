//! The comparison as tables of text, with curves of block characters.

use railkit_trainer::Row;

use super::Rows;
use super::results::{overall, row};
use super::stored_run::StoredRun;
use crate::console::{printable, table};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CURVE_WIDTH: usize = 12;
/// A setting with a longer value gets a line for each run, which keeps the table narrow.
const MAX_CELL: usize = 24;

pub(super) fn tables(runs: &[StoredRun], settings: Rows) -> String {
    let side_by_side = |corner: &str, rows: Rows| {
        let header: Vec<_> =
            [corner].into_iter().chain(runs.iter().map(|run| &*run.name)).collect();
        table(&header, rows.into_iter().map(|(name, cells)| [vec![name], cells].concat()))
    };
    let mut rows = overall(runs);
    let watched = runs.iter().find_map(|run| Some(&*run.summary.best.as_ref()?.metric));
    rows.extend(watched.and_then(|metric| curves(runs, "val", metric)));
    rows.extend(curves(runs, "train", "loss"));
    let mut text = side_by_side("", rows);

    if settings.is_empty() && runs.iter().filter(|run| run.config.is_some()).count() > 1 {
        text += "\nthe settings are the same\n";
    }
    let (short, long): (Rows, Rows) = settings
        .into_iter()
        .partition(|(_, cells)| cells.iter().all(|cell| cell.len() <= MAX_CELL));
    if !short.is_empty() {
        text += &format!("\n{}", side_by_side("settings that differ", short));
    }
    for (key, cells) in long {
        text += &format!("\n{}\n", printable(&key));
        for (run, cell) in runs.iter().zip(cells) {
            text += &format!("  {}: {}\n", printable(&run.name), printable(&cell));
        }
    }
    text
}

/// Each run's `figure` from its start to its end, all on one scale.
fn curves(runs: &[StoredRun], split: &str, figure: &str) -> Option<(String, Vec<String>)> {
    let points = |run: &StoredRun| thinned(&run.rows, split, figure);
    let all: Vec<f64> = runs.iter().flat_map(points).collect();
    let (low, high) = (all.iter().copied().reduce(f64::min)?, all.into_iter().reduce(f64::max)?);
    // The NaN of a level curve becomes the lowest bar.
    let bar = |value: f64| BARS[((value - low) / (high - low) * 7.0).round() as usize];
    row(runs, format!("{split} {figure} curve"), |run| {
        let points = points(run);
        (points.len() > 1).then(|| points.into_iter().map(bar).collect())
    })
}

/// At most [`CURVE_WIDTH`] means of successive values.
fn thinned(rows: &[Row], split: &str, figure: &str) -> Vec<f64> {
    let values =
        rows.iter().filter(|row| row.split == split).filter_map(|row| row.values.get(figure));
    let values: Vec<f64> = values.copied().filter(|value| value.is_finite()).collect();
    let count = values.len().min(CURVE_WIDTH);
    let part = |at: usize| &values[at * values.len() / count..(at + 1) * values.len() / count];
    (0..count).map(part).map(|part| part.iter().sum::<f64>() / part.len() as f64).collect()
}
