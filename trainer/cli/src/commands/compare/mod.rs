//! `railkit compare`: runs side by side.

mod images;
mod results;
mod settings;
mod stored_run;
mod terminal;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use railkit_components::weights::shareable;
use railkit_report::{ComparedRun, Comparison, Table};
use serde_json::{Map, Value, json};

use self::images::Disagreement;
use self::stored_run::StoredRun;
use super::page_file::PageFile;
use crate::console::{self, printable_json};
use crate::data::metrics::report_row;
use crate::run_summary::steps_per_epoch;

/// Each row's name, and its cell for each run.
type Rows = Vec<(String, Vec<String>)>;

#[derive(clap::Args)]
pub struct Args {
    /// Run folders, folders of folds, or folders that --test-only has written
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Also write a page with the tables and the curves
    #[arg(long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Print JSON in place of the tables
    #[arg(long)]
    json: bool,
    /// Let --output replace a file that `railkit compare` has not written
    #[arg(long, requires = "output")]
    force: bool,
}

pub fn run(args: Args) -> Result<()> {
    let page = args.output.as_deref().map(|path| PageFile::new(path, "compare", args.force));
    let page = page.transpose()?;
    let runs = StoredRun::open_all(&args.runs)?;
    let disagreements = images::disagreements(&runs);
    let configs: Vec<_> = runs.iter().map(|run| run.config.clone()).collect();
    let differing = settings::differing(&configs);

    let text = match args.json {
        true => printable_json(&format!("{:#}\n", as_json(&runs, &differing, &disagreements)?)),
        false => terminal::tables(&runs, settings::rows(&differing)),
    };
    console::stdout().write_all(text.as_bytes())?;
    disagreements.iter().for_each(|one| tracing::warn!("{}", one.message));
    match page {
        Some(page) => page.write(&as_html(&runs, &disagreements, &page.generator)?),
        None => Ok(()),
    }
}

fn as_json(
    runs: &[StoredRun],
    differing: &[settings::Setting],
    disagreements: &[Disagreement],
) -> Result<Value> {
    let summaries = runs.iter().map(|run| run.summary.to_json(&run.folder));
    let settings = differing.iter().map(|setting| (setting.key.clone(), json!(setting.values)));
    Ok(json!({
        "runs": summaries.collect::<Result<Vec<_>>>()?,
        "settings": Map::from_iter(settings),
        "same_images": images::are_same(disagreements),
        "warnings": Vec::from_iter(disagreements.iter().map(|one| &one.message)),
    }))
}

fn as_html(runs: &[StoredRun], disagreements: &[Disagreement], generator: &str) -> Result<String> {
    let compared = |run: &StoredRun| {
        let log = run.rows.iter().map(report_row).collect();
        ComparedRun::new(&run.name, log, steps_per_epoch(&run.rows))
    };
    // The page may be passed on, so it is made from the configs without their paths.
    let configs: Vec<_> = runs.iter().map(|run| run.config.as_ref().map(shareable)).collect();
    let mut comparison = Comparison::default();
    comparison.generator = generator.into();
    comparison.runs = runs.iter().map(compared).collect();
    comparison.warnings = disagreements.iter().map(|one| one.message.clone()).collect();
    comparison.results = Table::new("Results", results::overall(runs));
    comparison.details = vec![
        Table::new("Settings that differ", settings::rows(&settings::differing(&configs))),
        Table::new("Scores by class", results::by_class(runs)),
    ];
    Ok(comparison.to_html()?)
}
