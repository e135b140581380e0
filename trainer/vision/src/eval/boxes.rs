//! COCO's box evaluation.

use std::cmp::Ordering;
use std::collections::HashMap;

use hotcoco::metrics::counts::average_precision_ranked;
use rayon::prelude::*;

use super::ResultRow;
use super::matches::{ImageMatches, Match, MatchedDetection};
use super::matching::{AREAS, COCO, Outcome, must_be_found, must_be_found_in, outcomes};
use super::threshold::{Counted, OperatingPoint, Tally};
use crate::dataset::{Annotation, Record};
use crate::{Category, Dataset, Error, Result};

/// How many detections of one class count in one image, in COCO's own evaluation.
pub const COCO_DETECTION_CAP: usize = 100;

/// The places of IoU 0.5 and 0.75 among COCO's thresholds.
const IOU_50: usize = 0;
const IOU_75: usize = 5;

/// How well detections match a data set's boxes. A figure is -1 where there is no box to find.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BoxScores {
    /// COCO's twelve figures with their names, `AP` first.
    pub stats: [(&'static str, f64); 12],
    /// The number of small, medium and large boxes: up to 32² pixels, up to 96², and above.
    pub boxes_by_size: [usize; 3],
    /// The figures of each class, in the order of their indices.
    pub classes: Vec<ClassScores>,
    /// The matches behind `AP50`, for each of the data set's records in their order.
    pub images: Vec<ImageMatches>,
    /// The score threshold with the best F1 over all classes at IoU 0.5, if anything was found.
    pub suggested: Option<OperatingPoint>,
    /// The number of results that were left out because the data set lacks their category.
    pub unknown_categories: usize,
    /// The [`detection_cap`] that the figures are for.
    pub detection_cap: usize,
}

/// How well one class is detected, over all areas and up to the cap on detections.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClassScores {
    /// The class.
    pub category: Category,
    /// The number of its boxes that count.
    pub boxes: usize,
    /// The mean precision over IoUs from 0.5 to 0.95.
    pub ap: f64,
    /// The mean precision at IoU 0.5.
    pub ap50: f64,
    /// The AP of its small, medium and large boxes.
    pub ap_by_size: [f64; 3],
    /// Its precision and recall at the suggested threshold.
    pub suggested: Option<OperatingPoint>,
}

/// How many detections of one class count in one image, and so how many a model should give.
///
/// It is COCO's 100 unless an image has more objects. Then it is twice their number, so that a
/// wrong detection does not push a right one out.
pub fn detection_cap(dataset: &Dataset) -> usize {
    let objects = |record: &Record| record.annotations.iter().filter(|one| !one.crowd).count();
    let most = dataset.records().iter().map(objects).max().unwrap_or(0);
    if most <= COCO_DETECTION_CAP { COCO_DETECTION_CAP } else { 2 * most }
}

impl BoxScores {
    /// Scores `results` as pycocotools does, with the [`detection_cap`] in place of its 100.
    ///
    /// Boxes marked `difficult`, and all detections on them, are ignored as in Pascal VOC.
    pub fn new(truth: &Dataset, results: &[ResultRow]) -> Result<Self> {
        let (boxes, cap) = (by_class(truth, results)?, detection_cap(truth));
        let scored: usize = boxes.iter().map(|class| class.detections.len()).sum();
        let (figures, tallies): (Vec<_>, Vec<_>) =
            boxes.into_par_iter().map(|class| class.score(cap)).unzip();
        let suggested = Tally::pooled(&tallies).best();

        let stat = |area: usize, figure: fn(&Figures) -> f64| {
            mean(figures.iter().filter_map(|class| class[area].as_ref()).map(figure))
        };
        let stats = [
            ("AP", stat(0, |f| f.ap)),
            ("AP50", stat(0, |f| f.ap50)),
            ("AP75", stat(0, |f| f.ap75)),
            ("AP_small", stat(1, |f| f.ap)),
            ("AP_medium", stat(2, |f| f.ap)),
            ("AP_large", stat(3, |f| f.ap)),
            ("AR1", stat(0, |f| f.ar1)),
            ("AR10", stat(0, |f| f.ar10)),
            ("AR100", stat(0, |f| f.ar)),
            ("AR_small", stat(1, |f| f.ar)),
            ("AR_medium", stat(2, |f| f.ar)),
            ("AR_large", stat(3, |f| f.ar)),
        ];
        let classes = truth.categories().iter().zip(&figures).zip(&tallies);
        let classes = classes.map(|((category, [all, by_size @ ..]), tally)| ClassScores {
            category: category.clone(),
            boxes: tally.boxes,
            ap: all.as_ref().map_or(-1.0, |all| all.ap),
            ap50: all.as_ref().map_or(-1.0, |all| all.ap50),
            ap_by_size: by_size.each_ref().map(|size| size.as_ref().map_or(-1.0, |size| size.ap)),
            suggested: suggested.filter(|_| tally.boxes > 0).map(|all| tally.at(all.threshold)),
        });
        let labels = truth.records().iter().flat_map(|record| &record.annotations);
        Ok(Self {
            stats,
            boxes_by_size: [1, 2, 3]
                .map(|area| labels.clone().filter(|l| must_be_found_in(l, area)).count()),
            classes: classes.collect(),
            images: by_image(truth, results, &tallies),
            suggested,
            unknown_categories: results.len() - scored,
            detection_cap: cap,
        })
    }
}

/// One class's labels and detections, each with the place of its image. A label also has its place
/// in that image, and a detection its place among the results.
#[derive(Clone, Default)]
struct ClassBoxes<'a> {
    labels: Vec<(usize, (usize, &'a Annotation))>,
    detections: Vec<(usize, (usize, &'a ResultRow))>,
}

/// The indices of the records in the order of their ids, which breaks ties of score.
pub(super) fn in_id_order(truth: &Dataset) -> Vec<usize> {
    let (records, mut order) = (truth.records(), Vec::from_iter(0..truth.len()));
    order.sort_by_key(|&index| (&records[index].text_id, records[index].id));
    order
}

/// Orders scores from the highest to the lowest. Adding zero makes -0 tie with 0.
pub(super) fn falling(a: f64, b: f64) -> Ordering {
    (b + 0.0).total_cmp(&(a + 0.0))
}

fn by_class<'a>(truth: &'a Dataset, results: &'a [ResultRow]) -> Result<Vec<ClassBoxes<'a>>> {
    let records: Vec<_> = in_id_order(truth).into_iter().map(|at| &truth.records()[at]).collect();
    let place_of: HashMap<i64, usize> = records.iter().map(|record| record.id).zip(0..).collect();
    let class_of = class_indices(truth);

    let mut classes = vec![ClassBoxes::default(); truth.categories().len()];
    for (image, record) in records.into_iter().enumerate() {
        for (index, label) in record.annotations.iter().enumerate() {
            classes[label.class].labels.push((image, (index, label)));
        }
    }
    for (index, row) in results.iter().enumerate() {
        let Some(&image) = place_of.get(&row.image_id) else {
            let cause = format!("has no image {}, which the results speak of", row.image_id);
            return Err(Error::file(truth.source(), cause));
        };
        if let Some(&class) = class_of.get(&row.category_id) {
            classes[class].detections.push((image, (index, row)));
        }
    }
    Ok(classes)
}

/// Sorts the classes' matches by image. What is in no tally was ignored, or lies beyond the cap.
fn by_image(truth: &Dataset, results: &[ResultRow], tallies: &[Tally]) -> Vec<ImageMatches> {
    let mut matches = vec![(Match::Ignored, None); results.len()];
    for one in tallies.iter().flat_map(|tally| &tally.detections) {
        let outcome = if one.label.is_some() { Match::TruePositive } else { Match::FalsePositive };
        matches[one.row] = (outcome, one.label);
    }
    let undetected = |record: &Record| ImageMatches {
        boxes: record.annotations.iter().filter(|label| must_be_found(label)).count(),
        detections: Vec::new(),
    };
    let mut images: Vec<_> = truth.records().iter().map(undetected).collect();
    let image_of: HashMap<i64, usize> = truth.records().iter().map(|r| r.id).zip(0..).collect();
    let class_of = class_indices(truth);
    for (row, (outcome, label)) in results.iter().zip(matches) {
        if let Some((&image, &class)) =
            image_of.get(&row.image_id).zip(class_of.get(&row.category_id))
        {
            let ResultRow { bbox, score, .. } = *row;
            images[image].detections.push(MatchedDetection { bbox, class, score, outcome, label });
        }
    }
    images
}

fn class_indices(truth: &Dataset) -> HashMap<i64, usize> {
    truth.categories().iter().map(|category| category.id).zip(0..).collect()
}

impl ClassBoxes<'_> {
    /// The figures for each range of areas that has a box, and the tally over all areas.
    fn score(mut self, cap: usize) -> ([Option<Figures>; AREAS.len()], Tally) {
        // The sorts are stable, as pycocotools' are.
        self.detections
            .sort_by(|(a, (_, x)), (b, (_, y))| a.cmp(b).then(falling(x.score, y.score)));
        let mut ranked = Vec::new();
        for in_image in self.detections.chunk_by(|a, b| a.0 == b.0) {
            let image = in_image[0].0;
            let later = &self.labels[self.labels.partition_point(|label| label.0 < image)..];
            let (indices, labels): (Vec<_>, Vec<_>) =
                later.iter().take_while(|l| l.0 == image).map(|l| l.1).unzip();
            let of_image = outcomes(&labels, in_image.iter().map(|&(_, row)| row), cap);
            let in_record =
                |one: Outcome| Outcome { label: one.label.map(|at| indices[at]), ..one };
            ranked.extend(of_image.into_iter().map(in_record));
        }
        ranked.sort_by(|a, b| falling(a.score, b.score));

        let boxes = |area| {
            self.labels.iter().filter(|(_, (_, label))| must_be_found_in(label, area)).count()
        };
        let counted = ranked.iter().filter(|one| !one.ignored.get(0, IOU_50));
        let detections = counted
            .map(|one| Counted { row: one.row, score: one.score, label: one.label })
            .collect();
        let figures = std::array::from_fn(|area| Figures::new(&ranked, area, boxes(area)));
        (figures, Tally { boxes: boxes(0), detections })
    }
}

/// One class's figures for one range of areas.
struct Figures {
    ap: f64,
    ap50: f64,
    ap75: f64,
    ar1: f64,
    ar10: f64,
    ar: f64,
}

impl Figures {
    fn new(ranked: &[Outcome], area: usize, boxes: usize) -> Option<Self> {
        if boxes == 0 {
            return None;
        }
        let ious = 0..COCO.iou_thrs.len();
        let ap_at = |iou| {
            let counted = ranked.iter().filter(|one| !one.ignored.get(area, iou));
            let hits: Vec<bool> = counted.map(|one| one.found.get(area, iou)).collect();
            average_precision_ranked(&hits, None, boxes, &COCO.rec_thrs)
        };
        let ar = |cap: usize| {
            let hits =
                |iou| ranked.iter().filter(|o| o.rank < cap && o.found.get(area, iou)).count();
            mean(ious.clone().map(|iou| hits(iou) as f64 / boxes as f64))
        };
        let aps: Vec<f64> = ious.clone().map(ap_at).collect();
        Some(Self {
            ap: mean(aps.iter().copied()),
            ap50: aps[IOU_50],
            ap75: aps[IOU_75],
            ar1: ar(1),
            ar10: ar(10),
            ar: ar(usize::MAX),
        })
    }
}

/// COCO's -1 stands for the mean of nothing.
pub(super) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    if count > 0.0 { sum / count } else { -1.0 }
}
