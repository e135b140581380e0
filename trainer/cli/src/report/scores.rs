//! The best weights class by class, from their predictions.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use railkit_vision::Dataset;
use railkit_vision::eval::{BoxScores, ResultRow};
use serde::Deserialize;

use super::html::{Score, Text, bar};
use super::samples;

/// For pictures of a model that has found nothing right yet, and so suggests no threshold.
const FALLBACK_THRESHOLD: f64 = 0.3;

/// A row of a classifier's `predictions.json`.
#[derive(Deserialize)]
pub(super) struct Verdict {
    image_id: i64,
    pub category_id: i64,
    pub score: f64,
}

pub(super) fn section(page: &mut String, file: &Path, dataset: &Dataset) -> Result<()> {
    match (file.exists(), dataset.is_classification()) {
        (false, _) => Ok(()),
        (true, true) => classes(page, dataset, serde_json::from_slice(&fs::read(file)?)?),
        (true, false) => boxes(page, dataset, &ResultRow::read_all(file)?),
    }
}

fn boxes(page: &mut String, dataset: &Dataset, rows: &[ResultRow]) -> Result<()> {
    let scores = BoxScores::new(dataset, rows)?;
    page.push_str("<h2>AP per class</h2>\n");
    if let Some(point) = scores.suggested {
        writeln!(
            page,
            "<p>A score threshold of {:.2} has the best F1 at IoU 0.5, with precision {} and recall {}.",
            point.threshold,
            Score(point.precision),
            Score(point.recall),
        )?;
    }
    page.push_str("<table><tr><th>class<th>boxes<th>AP<th>AP50<th>precision<th>recall\n");
    for class in &scores.classes {
        let (precision, recall) =
            class.suggested.map_or((-1.0, -1.0), |point| (point.precision, point.recall));
        let (name, bars) = (Text(&class.category.name), bar(class.ap) + &bar(class.ap50));
        writeln!(
            page,
            "<tr><td>{name}<td>{}{bars}<td>{}<td>{}",
            class.boxes,
            Score(precision),
            Score(recall)
        )?;
    }
    page.push_str("</table>\n");
    samples::boxes(
        page,
        dataset,
        rows,
        scores.suggested.map_or(FALLBACK_THRESHOLD, |point| point.threshold),
    )
}

fn classes(page: &mut String, dataset: &Dataset, verdicts: Vec<Verdict>) -> Result<()> {
    let verdicts: HashMap<_, _> =
        verdicts.into_iter().map(|verdict| (verdict.image_id, verdict)).collect();
    let categories = dataset.categories();
    let names: HashMap<_, _> =
        categories.iter().map(|category| (category.id, category.name.as_str())).collect();
    // For each true class, how often each category was the answer.
    let mut answers = vec![HashMap::<i64, usize>::new(); categories.len()];
    for record in dataset.records() {
        if let Some((class, verdict)) = record.class.zip(verdicts.get(&record.id)) {
            *answers[class].entry(verdict.category_id).or_default() += 1;
        }
    }
    page.push_str("<h2>Accuracy per class</h2>\n<table><tr><th>class<th>images<th>accuracy<th>most often taken for\n");
    for (category, mut answers) in categories.iter().zip(answers) {
        let images: usize = answers.values().sum();
        let right = answers.remove(&category.id).unwrap_or(0);
        let mistake = answers.into_iter().max_by_key(|&(id, count)| (count, id));
        let mistake = mistake
            .map(|(id, count)| format!("{} ({count})", names.get(&id).unwrap_or(&"?")))
            .unwrap_or_default();
        writeln!(
            page,
            "<tr><td>{}<td>{images}{}<td>{}",
            Text(&category.name),
            bar(right as f64 / images as f64),
            Text(&mistake)
        )?;
    }
    page.push_str("</table>\n");
    samples::classes(page, dataset, &verdicts, &names)
}
