//! Pictures of the validation set. Boxes are SVG over the picture, so they stay sharp and class names stay text.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use railkit_vision::dataset::Record;
use railkit_vision::eval::ResultRow;
use railkit_vision::{BBox, Dataset, Detection, Interpolation, Size};

use super::html::Text;
use super::scores::Verdict;

/// Of each kind: spread evenly over the data set, and with the most mistakes.
const PAIRS: usize = 4;
const THUMBNAILS: usize = 16;
const PAIR_SIDE: u32 = 640;
const THUMBNAIL_SIDE: u32 = 160;
/// With more boxes than this, names would hide the picture; they are then in the tooltips only.
const MAX_NAMED_BOXES: usize = 30;
/// Matching is quadratic, and an image this crowded is ranked well enough by its first boxes.
const MAX_MATCHED_BOXES: usize = 1000;

pub(super) fn boxes(
    page: &mut String,
    dataset: &Dataset,
    rows: &[ResultRow],
    threshold: f64,
) -> Result<()> {
    let classes: HashMap<_, _> = dataset
        .categories()
        .iter()
        .enumerate()
        .map(|(class, category)| (category.id, class))
        .collect();
    let mut found = HashMap::<_, Vec<_>>::new();
    for row in rows.iter().filter(|row| row.score >= threshold) {
        let detection = |&class| Detection::new(BBox::from_xywh(row.bbox), class, row.score as f32);
        found.entry(row.image_id).or_default().extend(classes.get(&row.category_id).map(detection));
    }
    let found = |record: &Record| found.get(&record.id).map_or(&[][..], Vec::as_slice);
    let mut worst: Vec<_> =
        dataset.records().iter().map(|record| (mistakes(record, found(record)), record)).collect();
    worst.sort_by_key(|&([missed, spurious], _)| Reverse(missed + spurious));
    let worst = worst
        .into_iter()
        .take_while(|(mistakes, _)| *mistakes != [0, 0])
        .take(PAIRS)
        .map(|(_, record)| record);

    let groups = [
        ("Predictions beside the labels", spread(dataset, PAIRS)),
        ("The images with the most mistakes", worst.collect()),
    ];
    for (title, records) in groups.iter().filter(|(_, records)| !records.is_empty()) {
        writeln!(
            page,
            "<h2>{title}</h2>\n<p>Labels are on the left, detections with a score of {threshold:.2} or more on the right."
        )?;
        page.push_str("<div class=pairs>\n");
        for record in records {
            let Some((picture, size)) = embedded(record, PAIR_SIDE) else { continue };
            let name = |class: usize| dataset.categories()[class].name.as_str();
            let labels = record.annotations.iter().map(|label| {
                (BBox::from_xywh(label.bbox), label.class, name(label.class).to_owned())
            });
            let detections = found(record)
                .iter()
                .map(|one| (one.bbox, one.class, format!("{} {:.2}", name(one.class), one.score)));
            write!(page, "<figure style=\"--picture:url({picture})\">")?;
            overlay(page, size, labels.collect())?;
            overlay(page, size, detections.collect())?;
            let [missed, spurious] = mistakes(record, found(record));
            writeln!(
                page,
                "<figcaption>{}: {missed} missed, {spurious} false</figcaption></figure>",
                Text(&file_name(record))
            )?;
        }
        page.push_str("</div>\n");
    }
    Ok(())
}

pub(super) fn classes(
    page: &mut String,
    dataset: &Dataset,
    verdicts: &HashMap<i64, Verdict>,
    names: &HashMap<i64, &str>,
) -> Result<()> {
    let judged = |record| {
        let record: &Record = record;
        Some((record, dataset.categories().get(record.class?)?, verdicts.get(&record.id)?))
    };
    let mut wrong: Vec<_> = dataset
        .records()
        .iter()
        .filter_map(judged)
        .filter(|(_, label, verdict)| label.id != verdict.category_id)
        .collect();
    wrong.sort_by(|a, b| b.2.score.total_cmp(&a.2.score));
    wrong.truncate(THUMBNAILS);
    let spread = spread(dataset, THUMBNAILS).into_iter().filter_map(judged).collect();
    for (title, images) in
        [("Predictions beside the labels", spread), ("The most confident mistakes", wrong)]
    {
        if images.is_empty() {
            continue;
        }
        writeln!(page, "<h2>{title}</h2>\n<div class=thumbnails>")?;
        for (record, label, verdict) in images {
            let Some((picture, _)) = embedded(record, THUMBNAIL_SIDE) else { continue };
            writeln!(
                page,
                "<figure><img src=\"{}\" alt=\"{file}\" title=\"{file}\"><figcaption>{}<br><span class={}>{} {:.2}</span></figcaption></figure>",
                picture,
                Text(&label.name),
                if label.id == verdict.category_id { "right" } else { "wrong" },
                Text(names.get(&verdict.category_id).unwrap_or(&"?")),
                verdict.score,
                file = Text(&file_name(record)),
            )?;
        }
        page.push_str("</div>\n");
    }
    Ok(())
}

fn spread(dataset: &Dataset, count: usize) -> Vec<&Record> {
    let count = count.min(dataset.len());
    (0..count).map(|index| &dataset.records()[index * dataset.len() / count]).collect()
}

/// The labels that no detection finds, and the detections that find none, at IoU 0.5.
fn mistakes(record: &Record, detections: &[Detection]) -> [usize; 2] {
    let mut unfound: Vec<_> = record.annotations.iter().take(MAX_MATCHED_BOXES).collect();
    let mut spurious = 0;
    for detection in detections.iter().take(MAX_MATCHED_BOXES) {
        let rivals = unfound.iter().enumerate().filter(|(_, label)| label.class == detection.class);
        let overlaps =
            rivals.map(|(index, label)| (index, BBox::from_xywh(label.bbox).iou(detection.bbox)));
        match overlaps.filter(|&(_, iou)| iou >= 0.5).max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((index, _)) => drop(unfound.swap_remove(index)),
            None => spurious += 1,
        }
    }
    [unfound.iter().filter(|label| !label.crowd && !label.difficult).count(), spurious]
}

/// A data URL of the picture, shrunk to `side`, and the size that its labels are in.
fn embedded(record: &Record, side: u32) -> Option<(String, Size)> {
    let embedded = shrunk(record, side);
    embedded.inspect_err(|error| tracing::warn!("the report lacks a picture: {error:#}")).ok()
}

fn shrunk(record: &Record, side: u32) -> Result<(String, Size)> {
    let image = record.image()?;
    let (size, real) = (record.size.unwrap_or(image.size()), image.size());
    let side = side.min(real.width.max(real.height));
    let scale = f64::from(side) / f64::from(size.width.max(size.height));
    let scaled = |length: u32| (f64::from(length) * scale).round().max(1.0) as u32;
    let small = image.resized(
        Size { width: scaled(size.width), height: scaled(size.height) },
        Interpolation::default(),
    )?;
    let url = format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(small.to_jpeg()?));
    Ok((url, size))
}

fn overlay(
    page: &mut String,
    Size { width, height }: Size,
    boxes: Vec<(BBox, usize, String)>,
) -> std::fmt::Result {
    let font = width.max(height) as f32 / 42.0;
    write!(
        page,
        "<svg viewBox=\"0 0 {width} {height}\" font-size={font:.2} stroke-width={:.2}>",
        font / 4.0
    )?;
    for (bbox, class, name) in &boxes {
        // The golden angle keeps neighbouring classes far apart in hue.
        write!(
            page,
            "<g color=\"hsl({} 95% 62%)\"><title>{}</title>",
            (50 + class * 137) % 360,
            Text(name)
        )?;
        write!(
            page,
            "<rect x={:.1} y={:.1} width={:.1} height={:.1} />",
            bbox.x0,
            bbox.y0,
            bbox.width(),
            bbox.height()
        )?;
        if boxes.len() <= MAX_NAMED_BOXES {
            write!(
                page,
                "<text x={:.1} y={:.1}>{}</text>",
                bbox.x0.max(0.0),
                (bbox.y0 - font / 4.0).max(font),
                Text(name)
            )?;
        }
        page.push_str("</g>");
    }
    write!(page, "</svg>")
}

fn file_name(record: &Record) -> String {
    record.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
