//! Several runs side by side.

use askama::Template;

use crate::chart::{Chart, Series};
use crate::curves::MAIN_FIGURES;
use crate::{Error, Row};

/// A page with a column, and a line in each chart, for each run. All text is plain text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// The program that writes the page, for [`generator_of`](crate::generator_of).
    pub generator: String,
    /// The runs.
    pub runs: Vec<ComparedRun>,
    /// What a reader must know before comparing the scores.
    pub warnings: Vec<String>,
    /// The table above the curves.
    pub results: Table,
    /// The tables below them.
    pub details: Vec<Table>,
}

/// One run of a [`Comparison`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComparedRun {
    /// Its name.
    pub name: String,
    /// Every row that it has logged.
    pub log: Vec<Row>,
    /// Curves are drawn over epochs, so that runs with different batch sizes line up.
    pub steps_per_epoch: u64,
}

/// Rows of a name and a cell for each run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Table {
    /// Its heading.
    pub title: String,
    /// Each row's name and cells.
    pub rows: Vec<(String, Vec<String>)>,
}

#[derive(Template)]
#[template(path = "comparison.html")]
struct Page<'a> {
    comparison: &'a Comparison,
    charts: Vec<Chart<'a>>,
}

impl ComparedRun {
    /// A run and its rows.
    pub fn new(name: impl Into<String>, log: Vec<Row>, steps_per_epoch: u64) -> Self {
        Self { name: name.into(), log, steps_per_epoch }
    }

    fn series(&self, split: &str, figure: &str) -> Series<'_> {
        let point = |row: &Row| {
            let &(_, value) = row.values.iter().find(|(name, _)| name == figure)?;
            let epochs = row.step as f64 / self.steps_per_epoch.max(1) as f64;
            value.is_finite().then_some([epochs, value])
        };
        let points = self.log.iter().filter(|row| row.split == split).filter_map(point).collect();
        Series { name: &self.name, points, class: None }
    }
}

impl Table {
    /// A table with these rows.
    pub fn new(title: impl Into<String>, rows: Vec<(String, Vec<String>)>) -> Self {
        Self { title: title.into(), rows }
    }
}

impl Comparison {
    /// The whole page. It has no script.
    pub fn to_html(&self) -> Result<String, Error> {
        let scores = MAIN_FIGURES.map(|figure| ("val", figure, format!("{figure} on val")));
        let training = [("loss", "Loss"), ("lr", "Learning rate")];
        let training = training.map(|(figure, title)| ("train", figure, title.to_owned()));
        let chart = |(split, figure, title): (&str, &str, String)| {
            // A run without the figure keeps its place, and so each run its colour.
            let series: Vec<_> = self.runs.iter().map(|run| run.series(split, figure)).collect();
            let has_points = series.iter().any(|series| !series.points.is_empty());
            has_points.then(|| Chart::over_time(title, "epoch", &Vec::from_iter(&series)))
        };
        let charts = scores.into_iter().chain(training).filter_map(chart).collect();
        Ok(Page { comparison: self, charts }.render().map_err(std::fmt::Error::from)?)
    }
}
