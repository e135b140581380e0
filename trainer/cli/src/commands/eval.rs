//! `railkit eval`: COCO's box figures for any results file.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use railkit_registry::Registry;
use railkit_vision::dataset::Split;
use railkit_vision::eval::{BoxScores, ClassIds, Results};
use serde_json::{Map, Value, json};

use super::ground_truth::{self, GroundTruth, Place};
use crate::console::{self, counted, shown};
use crate::data::tables;
use crate::training;

const BY_ID: &str = "pass --by-image-id if the ids are those of the labels";

#[derive(clap::Args)]
pub struct Args {
    /// A data folder or a label file
    #[arg(long, value_name = "DIR|FILE")]
    gt: PathBuf,
    /// A JSON list of {image_id, category_id, bbox: [x, y, width, height], score}; a row's
    /// file_name and category_name go before its ids
    #[arg(long, value_name = "FILE")]
    results: PathBuf,
    #[command(flatten)]
    labels: ground_truth::Args,
    /// Go by category_id, which is: labels (their own id), index (from 0), one-higher or one-lower
    #[arg(long, value_name = "MEANING")]
    class_ids: Option<ClassIds>,
    /// Go by image_id, whatever a row's file_name is
    #[arg(long)]
    by_image_id: bool,
    /// Print JSON at full precision; -1 stands where there is no box to find
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, registry: &Registry) -> Result<()> {
    let truth = GroundTruth::open(&args.gt, &args.labels)?;
    ensure!(!truth.is_classification(), "{}: has class folders, not boxes", shown(&args.gt));
    let results = Results::read(&args.results)?;
    let mut images = results.images().to_vec();
    for image in images.iter_mut().filter(|image| args.by_image_id && image.id.is_some()) {
        image.name = None;
    }
    // A run writes its test split's results under this name.
    let hint = args.results.ends_with("detections_test.json").then_some(Split::Test);
    let record = training::split_behind(&args.results, &args.gt, registry)?;
    let recorded = truth.recorded(&record, hint.unwrap_or(Split::Val))?;
    let mut choice = recorded.map_or_else(|| truth.choose(&images, hint), Ok)?;
    let (scored, places) = (truth.describe(&choice), choice.places(&images, BY_ID)?);

    let may_leave_out = |place| place == Place::InOtherSplit && args.labels.names_split();
    let is_foreign = |place: Place| place.record().is_none() && !may_leave_out(place);
    if let Some((image, _)) = images.iter().zip(&places).find(|(_, place)| is_foreign(**place)) {
        let remedy = if image.name.is_some() { format!("; {BY_ID}") } else { String::new() };
        bail!(
            "{} speaks of an image {image}, but there is no such image in {scored}{remedy}",
            shown(&args.results)
        );
    }
    let records: Vec<_> = places.iter().map(|place| place.record()).collect();
    let elsewhere = records.iter().filter(|record| record.is_none()).count();
    ensure!(
        elsewhere == 0 || elsewhere < records.len(),
        "{} has results for other splits only, and none for {scored}",
        shown(&args.results)
    );
    let count = choice.dataset.len();
    let scores = results.score(&mut choice.dataset, &records, args.class_ids)?;

    tracing::info!("scoring {scored}");
    if elsewhere > 0 {
        tracing::info!("left out: the results for {} of other splits", counted(elsewhere, "image"));
    }
    if scores.unknown_categories > 0 {
        let results = counted(scores.unknown_categories, "result");
        tracing::info!("left out: {results} of classes that the labels lack");
    }
    let mut stdout = console::stdout();
    if args.json {
        writeln!(stdout, "{:#}", as_json(&scores, count))?;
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

fn as_json(scores: &BoxScores, images: usize) -> Value {
    let stats: Map<_, _> =
        scores.stats.iter().map(|&(name, value)| (name.into(), json!(value))).collect();
    let classes: Map<_, _> = (scores.classes.iter())
        .map(|class| (class.category.id.to_string(), json!({"AP": class.ap, "AP50": class.ap50})))
        .collect();
    json!({
        "stats": stats,
        "per_category": classes,
        "suggested": scores.suggested,
        "images": images,
        "detection_cap": scores.detection_cap,
    })
}
