//! The rows of scores and times.

use std::collections::HashSet;
use std::time::Duration;

use railkit_vision::dataset::Split;

use super::Rows;
use super::stored_run::StoredRun;
use crate::console::{clock, figure};
use crate::data::metrics::is_of_one_class;

/// COCO's other figures are in the JSON.
const LEFT_OUT: [&str; 5] = ["AR1", "AR10", "AR_small", "AR_medium", "AR_large"];

/// A run's cell in a row, if it has one.
type Cell<'a> = &'a dyn Fn(&StoredRun) -> Option<String>;

/// The scores over all classes, and then how each run went.
pub(super) fn overall(runs: &[StoredRun]) -> Rows {
    let mut rows = Rows::new();
    for split in [Split::Val, Split::Test, Split::Train] {
        let is_shown = |name: &str| !is_of_one_class(name) && !LEFT_OUT.contains(&name);
        rows.extend(scores(runs, split, is_shown));
        rows.extend(row(runs, format!("{split} images"), |run| {
            let images = run.summary.splits.get(&split.to_string()).and_then(|split| split.images);
            let recorded = || run.record.as_ref().map(|record| record.count(split));
            Some(images.or_else(recorded).filter(|&images| images > 0)?.to_string())
        }));
    }
    let trained = |count: u64, run: &StoredRun| run.config.as_ref().map(|_| count.to_string());
    let cells: [(&str, Cell); 7] = [
        ("best by", &|run| Some(run.summary.best.as_ref()?.metric.clone())),
        ("best epoch", &|run| Some(run.summary.best.as_ref()?.epoch.saturating_add(1).to_string())),
        ("threshold", &|run| Some(figure(run.summary.threshold?.into()))),
        ("epochs", &|run| trained(run.summary.epochs, run)),
        ("steps", &|run| trained(run.summary.step, run)),
        ("time", &|run| Some(clock(Duration::try_from_secs_f64(run.summary.seconds?).ok()?))),
        ("ending", &|run| {
            Some(run.summary.ending.as_deref().unwrap_or("not recorded").replace('_', " "))
        }),
    ];
    rows.extend(cells.into_iter().filter_map(|(name, cell)| row(runs, name.into(), cell)));
    rows
}

pub(super) fn by_class(runs: &[StoredRun]) -> Rows {
    let splits = [Split::Val, Split::Test, Split::Train].into_iter();
    splits.flat_map(|split| scores(runs, split, is_of_one_class)).collect()
}

/// A row for each figure of `split` that `is_shown`, and that any run has.
fn scores(runs: &[StoredRun], split: Split, is_shown: impl Fn(&str) -> bool) -> Rows {
    let split = split.to_string();
    let (scored, mut seen) =
        (runs.iter().filter_map(|run| run.summary.splits.get(&split)), HashSet::new());
    let names = scored.flat_map(|scored| scored.scores.keys());
    let names = names.filter(|name| is_shown(name) && seen.insert(*name));
    let of_figure = |name: &String| {
        row(runs, format!("{split} {name}"), |run| {
            let value = run.summary.splits.get(&split)?.scores.get(name)?.as_f64()?;
            (value >= 0.0).then(|| figure(value))
        })
    };
    names.filter_map(of_figure).collect()
}

/// `None` if no run has a cell.
pub(super) fn row(
    runs: &[StoredRun],
    name: String,
    cell: impl Fn(&StoredRun) -> Option<String>,
) -> Option<(String, Vec<String>)> {
    let cells: Vec<_> = runs.iter().map(cell).collect();
    let has_any = cells.iter().any(Option::is_some);
    has_any.then(|| (name, cells.into_iter().map(|cell| cell.unwrap_or("-".into())).collect()))
}
