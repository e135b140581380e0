//! `railkit eval`: COCO's box figures for any results file.

use std::io::Write;
use std::path::PathBuf;

use railkit_registry::Registry;
use railkit_vision::dataset::{Coco, DataFolder, OnBadFile, Split};
use railkit_vision::eval::{BoxScores, ResultRow};
use serde_json::{Map, json};

use crate::data::tables;

#[derive(clap::Args)]
pub struct Args {
    /// A COCO annotation file, or a data folder, whose validation split is taken
    #[arg(long, value_name = "FILE")]
    gt: PathBuf,
    /// A JSON list of {image_id, category_id, bbox: [x, y, width, height], score}
    #[arg(long, value_name = "FILE")]
    results: PathBuf,
    /// Print JSON at full precision; -1 stands where there is no box to find
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, _: &Registry) -> anyhow::Result<()> {
    let truth = match args.gt.is_dir() {
        true => DataFolder::new(&args.gt, Split::Val).open()?,
        false => Coco::new(&args.gt).open()?,
    };
    anyhow::ensure!(
        !truth.is_classification(),
        "{}: has class folders, not boxes",
        args.gt.display()
    );
    // Faults of single boxes bear on training only: scoring takes them as they are.
    let mut unread = truth.clone();
    unread.retain(|_| false);
    unread.report_problems(OnBadFile::Stop)?;

    let scores = BoxScores::new(&truth, &ResultRow::read_all(&args.results)?)?;
    if scores.unknown_categories > 0 {
        let (count, file) = (scores.unknown_categories, args.gt.display());
        tracing::warn!("{count} results are left out, because {file} lacks their `category_id`");
    }
    let mut stdout = std::io::stdout().lock();
    if args.json {
        let stats: Map<_, _> =
            scores.stats.iter().map(|&(name, value)| (name.into(), json!(value))).collect();
        let classes: Map<_, _> = (scores.classes.iter())
            .map(|class| {
                (class.category.id.to_string(), json!({"AP": class.ap, "AP50": class.ap50}))
            })
            .collect();
        let all = json!({"stats": stats, "per_category": classes, "suggested": scores.suggested});
        writeln!(stdout, "{all:#}")?;
    } else {
        for half in scores.stats.chunks(6) {
            let (names, values): (Vec<_>, _) =
                half.iter().map(|&(name, value)| (name, tables::figure(value))).unzip();
            writeln!(stdout, "{}", tables::table(&names, [values]))?;
        }
        write!(stdout, "{}", tables::boxes(&scores))?;
    }
    Ok(())
}
