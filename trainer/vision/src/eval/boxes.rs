//! COCO's box evaluation, which `hotcoco` computes, and a score threshold to work at.

use std::collections::HashMap;

use hotcoco::params::IouType;
use hotcoco::{COCO, COCOeval, types};

use super::ResultRow;
use crate::{Category, Dataset, Error, Result};

const STATS: [&str; 12] = [
    "AP",
    "AP50",
    "AP75",
    "AP_small",
    "AP_medium",
    "AP_large",
    "AR1",
    "AR10",
    "AR100",
    "AR_small",
    "AR_medium",
    "AR_large",
];

/// How well detections match a data set's boxes. A figure is -1 where there is no box to find.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BoxScores {
    /// COCO's twelve figures with their names, `AP` first.
    pub stats: [(&'static str, f64); 12],
    /// The figures of each class, in the order of their indices.
    pub classes: Vec<ClassScores>,
    /// The score threshold with the best F1 over all classes at IoU 0.5, if anything was found.
    pub suggested: Option<OperatingPoint>,
    /// The number of results that were left out because the data set lacks their category.
    pub unknown_categories: usize,
}

/// How well one class is detected, over all areas and with up to 100 detections an image.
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
    /// Its precision and recall at the suggested threshold.
    pub suggested: Option<OperatingPoint>,
}

/// What is found, at IoU 0.5, by the detections that reach a score.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct OperatingPoint {
    /// The least score that is kept.
    pub threshold: f64,
    /// The share of the kept detections that are right; 0 if none is kept.
    pub precision: f64,
    /// The share of the boxes that they find.
    pub recall: f64,
}

impl BoxScores {
    /// Scores `results` as pycocotools does. Boxes marked `difficult` are ignored, as in Pascal VOC.
    pub fn new(truth: &Dataset, results: &[ResultRow]) -> Result<Self> {
        let (scorer, unknown_categories) = evaluate(truth, results)?;
        let (Some(stats), Some(curves)) = (scorer.stats(), scorer.accumulated()) else {
            return Err(Error::file(truth.source(), "has nothing to score"));
        };
        let tallies = tally(&scorer, truth.categories().len());
        let suggested = Tally::pooled(&tallies).best();
        let class = |(class, (category, tally)): (usize, (&Category, &Tally))| {
            let shape = curves.shape;
            let mean_precision = |ious: usize| {
                let points =
                    (0..ious).flat_map(|iou| (0..shape.r).map(move |recall| (iou, recall)));
                let at = |(iou, recall)| curves.precision_idx(iou, recall, class, 0, shape.m - 1);
                points.map(|point| curves.precision[at(point)]).sum::<f64>()
                    / (ious * shape.r) as f64
            };
            ClassScores {
                category: category.clone(),
                boxes: tally.boxes,
                ap: mean_precision(shape.t),
                ap50: mean_precision(1),
                suggested: suggested.filter(|_| tally.boxes > 0).map(|all| tally.at(all.threshold)),
            }
        };
        Ok(Self {
            stats: std::array::from_fn(|i| (STATS[i], stats.get(i).copied().unwrap_or(-1.0))),
            classes: truth.categories().iter().zip(&tallies).enumerate().map(class).collect(),
            suggested,
            unknown_categories,
        })
    }
}

/// Hands over dense ids from 1: classes by index, and images in the order of their own ids, which
/// breaks ties of score. That also keeps annotation id 0 from meaning "unmatched".
fn evaluate(truth: &Dataset, results: &[ResultRow]) -> Result<(COCOeval, usize)> {
    let mut ids: Vec<i64> = truth.records().iter().map(|record| record.id).collect();
    ids.sort_unstable();
    let image_of: HashMap<i64, u64> = ids.into_iter().zip(1..).collect();
    let class_of: HashMap<i64, u64> = truth.categories().iter().map(|c| c.id).zip(1..).collect();
    let coco = |annotations: Vec<types::Annotation>| {
        let numbered =
            annotations.into_iter().zip(1..).map(|(a, id)| types::Annotation { id, ..a });
        let category = |id: u64| types::Category { id, name: id.to_string(), ..Default::default() };
        COCO::from_dataset(types::Dataset {
            images: (1..=truth.len() as u64)
                .map(|id| types::Image { id, ..Default::default() })
                .collect(),
            categories: (1..=class_of.len() as u64).map(category).collect(),
            annotations: numbered.collect(),
            ..Default::default()
        })
    };

    let labelled = truth.records().iter().flat_map(|r| r.annotations.iter().map(|a| (r.id, a)));
    let labelled = labelled.map(|(image, annotation)| types::Annotation {
        image_id: image_of[&image],
        category_id: annotation.class as u64 + 1,
        bbox: Some(annotation.bbox),
        // An area outside every range is COCO's way to ignore a box.
        area: Some(if annotation.difficult { -1.0 } else { annotation.area }),
        iscrowd: annotation.crowd,
        ..Default::default()
    });
    let mut detected = Vec::with_capacity(results.len());
    for row in results {
        let Some(&image_id) = image_of.get(&row.image_id) else {
            let cause = format!("has no image {}, which the results speak of", row.image_id);
            return Err(Error::file(truth.source(), cause));
        };
        detected.extend(class_of.get(&row.category_id).map(|&category_id| types::Annotation {
            image_id,
            category_id,
            bbox: Some(row.bbox),
            area: Some(row.bbox[2] * row.bbox[3]),
            score: Some(row.score),
            ..Default::default()
        }));
    }
    let unknown_categories = results.len() - detected.len();
    let mut scorer = COCOeval::new(coco(labelled.collect()), coco(detected), IouType::Bbox);
    scorer.evaluate().map_err(|cause| Error::file(truth.source(), cause))?;
    scorer.accumulate();
    scorer.summarize_lines();
    Ok((scorer, unknown_categories))
}

/// Boxes to find, and each detection's score with whether it found one at IoU 0.5.
#[derive(Clone, Default)]
struct Tally {
    boxes: usize,
    detections: Vec<(f64, bool)>,
}

fn tally(scorer: &COCOeval, classes: usize) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); classes];
    let of_all_areas = |area: [f64; 2]| area[0] <= 0.0 && area[1] >= 1e10;
    for cell in scorer.eval_imgs().iter().flatten().filter(|cell| of_all_areas(cell.area_rng)) {
        let tally = &mut tallies[cell.category_id as usize - 1];
        tally.boxes += cell.num_gt_in_denominator();
        let counted = cell.dt_scores.iter().enumerate().filter(|&(i, _)| !cell.dt_ignore[(0, i)]);
        tally.detections.extend(counted.map(|(i, &score)| (score, cell.dt_matched[(0, i)])));
    }
    tallies
}

impl Tally {
    fn pooled(tallies: &[Self]) -> Self {
        let detections = tallies.iter().flat_map(|tally| &tally.detections).copied().collect();
        Self { boxes: tallies.iter().map(|tally| tally.boxes).sum(), detections }
    }

    fn at(&self, threshold: f64) -> OperatingPoint {
        let kept = || self.detections.iter().filter(|(score, _)| *score >= threshold);
        let hits = kept().filter(|(_, hit)| *hit).count() as f64;
        let precision = hits / kept().count().max(1) as f64;
        OperatingPoint { threshold, precision, recall: hits / self.boxes.max(1) as f64 }
    }

    fn best(mut self) -> Option<OperatingPoint> {
        self.detections.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut kept, mut hits, mut best) = (0, 0, (0.0, None));
        // A threshold cannot part equal scores.
        for tied in self.detections.chunk_by(|a, b| a.0 == b.0) {
            kept += tied.len();
            hits += tied.iter().filter(|(_, hit)| *hit).count();
            let f1 = 2.0 * hits as f64 / (kept + self.boxes) as f64;
            if f1 > best.0 {
                best = (f1, Some(tied[0].0));
            }
        }
        best.1.map(|threshold| self.at(threshold))
    }
}
