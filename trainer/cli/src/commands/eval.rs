//! `railkit eval`: the scores of any results file, a detector's or a classifier's.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use railkit_registry::Registry;
use railkit_report::{Predictions, Report, Row};
use railkit_vision::Dataset;
use railkit_vision::dataset::Split;
use railkit_vision::eval::{Accuracy, BoxErrors, BoxScores, ClassIds, Results};
use serde_json::{Map, Value, json};

use super::ground_truth::{self, Choice, GroundTruth, Place};
use super::page_file::PageFile;
use crate::console::{self, counted, printable_json, shown};
use crate::data::tables;
use crate::{runs, training};

const BY_ID: &str = "pass --by-image-id if the ids are those of the labels";

#[derive(clap::Args)]
pub struct Args {
    /// A data folder or a label file
    #[arg(long, value_name = "DIR|FILE")]
    gt: PathBuf,
    /// A JSON list of {image_id, category_id, bbox: [x, y, width, height], score}, without bbox
    /// for a classifier; a row's file_name and category_name go before its ids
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
    /// Print JSON at full precision; -1 stands where there is nothing to score
    #[arg(long)]
    json: bool,
    /// Also write a page with the errors, the curves and the worst images
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Let --report replace a file that `railkit eval` has not written
    #[arg(long, requires = "report")]
    force: bool,
}

pub fn run(args: Args, registry: &Registry) -> Result<()> {
    let page = args.report.as_deref().map(|path| PageFile::new(path, "eval", args.force));
    let page = page.transpose()?;
    let truth = GroundTruth::open(&args.gt, &args.labels)?;
    let results = Results::read(&args.results)?;
    let (mut choice, records) = choose_images(&args, &truth, &results, registry)?;
    let announce = |choice: &Choice| {
        tracing::info!("scoring {}", truth.describe(choice));
        if let elsewhere @ 1.. = records.iter().filter(|record| record.is_none()).count() {
            let images = counted(elsewhere, "image");
            tracing::info!("left out: the results for {images} of other splits");
        }
    };

    if truth.is_classification() {
        let answers = results.score_classes(&mut choice.dataset, &records, args.class_ids)?;
        announce(&choice);
        if answers.unanswered > 0 {
            let images = counted(answers.unanswered, "image");
            tracing::warn!("without a result, and so scored as wrong: {images}");
        }
        let (accuracy, images) = (&answers.accuracy, choice.dataset.len());
        match args.json {
            true => print_json(&classes_as_json(accuracy, images))?,
            false => print_tables(&accuracy.stats(), &tables::accuracy(accuracy))?,
        }
        let predictions = Predictions::Classes(&answers.most_likely);
        write_report(page, &args, &choice, &accuracy.stats(), predictions)
    } else {
        let scores = results.score(&mut choice.dataset, &records, args.class_ids)?;
        announce(&choice);
        if scores.unknown_categories > 0 {
            let results = counted(scores.unknown_categories, "result");
            tracing::info!("left out: {results} of classes that the labels lack");
        }
        match args.json {
            true => print_json(&boxes_as_json(&scores, &choice.dataset))?,
            false => print_tables(&scores.stats, &tables::boxes(&scores))?,
        }
        write_report(page, &args, &choice, &scores.stats, Predictions::Boxes(&scores))
    }
}

/// The images to score, and which of them each image of the results is.
fn choose_images(
    args: &Args,
    truth: &GroundTruth,
    results: &Results,
    registry: &Registry,
) -> Result<(Choice, Vec<Option<usize>>)> {
    let mut images = results.images().to_vec();
    for image in images.iter_mut().filter(|image| args.by_image_id && image.id.is_some()) {
        image.name = None;
    }
    let is_of_test = runs::TEST_RESULTS.iter().any(|name| args.results.ends_with(name));
    let hint = is_of_test.then_some(Split::Test);
    let record = training::split_behind(&args.results, &args.gt, registry)?;
    let recorded = truth.recorded(&record, hint.unwrap_or(Split::Val))?;
    let choice = recorded.map_or_else(|| truth.choose(&images, hint), Ok)?;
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
    ensure!(
        records.is_empty() || records.iter().any(Option::is_some),
        "{} has results for other splits only, and none for {scored}",
        shown(&args.results)
    );
    Ok((choice, records))
}

fn print_tables(stats: &[(&str, f64)], by_class: &str) -> Result<()> {
    let mut stdout = console::stdout();
    for line in stats.chunks(6) {
        let (names, values): (Vec<_>, _) =
            line.iter().map(|&(name, value)| (name, console::figure(value))).unzip();
        writeln!(stdout, "{}", console::table(&names, [values]))?;
    }
    Ok(write!(stdout, "{by_class}")?)
}

fn print_json(json: &Value) -> Result<()> {
    Ok(writeln!(console::stdout(), "{}", printable_json(&format!("{json:#}")))?)
}

fn by_name(stats: &[(&str, f64)]) -> Map<String, Value> {
    stats.iter().map(|&(name, value)| (name.into(), json!(value))).collect()
}

fn boxes_as_json(scores: &BoxScores, dataset: &Dataset) -> Value {
    let classes: Map<_, _> = (scores.classes.iter())
        .map(|class| (class.category.id.to_string(), json!({"AP": class.ap, "AP50": class.ap50})))
        .collect();
    let lost = BoxErrors::new(dataset, scores).map(|errors| errors.ap50_lost());
    json!({
        "stats": by_name(&scores.stats),
        "per_category": classes,
        "AP50_lost": lost.map(|lost| by_name(&lost.map(|(kind, lost)| (kind.name(), lost)))),
        "suggested": scores.suggested,
        "images": dataset.len(),
        "detection_cap": scores.detection_cap,
    })
}

fn classes_as_json(accuracy: &Accuracy, images: usize) -> Value {
    let classes = accuracy.classes.iter().map(|class| {
        let [precision, recall, f1] =
            [class.precision(), class.recall(), class.f1()].map(|share| share.unwrap_or(-1.0));
        let (name, images) = (&class.category.name, class.images);
        let figures =
            json!({"name": name, "images": images, "precision": precision, "recall": recall, "F1": f1});
        (class.category.id.to_string(), figures)
    });
    let classes: Map<_, _> = classes.collect();
    json!({"stats": by_name(&accuracy.stats()), "per_category": classes, "images": images})
}

fn write_report(
    page: Option<PageFile>,
    args: &Args,
    choice: &Choice,
    stats: &[(&str, f64)],
    predictions: Predictions,
) -> Result<()> {
    let Some(page) = page else { return Ok(()) };
    // Only the file's own name, since the page may be passed on.
    let mut report = Report::new(args.results.file_name().unwrap_or_default().to_string_lossy());
    report.generator.clone_from(&page.generator);
    report.summary = format!("The results for {}.", counted(choice.dataset.len(), "image"));
    report.evaluations = vec![Row::new(&choice.title, 0, stats.iter().copied())];
    report.predictions = Some((&choice.dataset, predictions));
    page.write(&report.to_html()?)
}
