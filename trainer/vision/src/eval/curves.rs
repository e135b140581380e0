//! Precision, recall and F1 at IoU 0.5, as the score threshold falls.

use hotcoco::metrics::counts::{average_precision_ranked, precision_recall_curve};

use super::boxes::{falling, in_id_order};
use super::matching::COCO;
use super::{BoxScores, Match};
use crate::Dataset;

/// One class's detections that count, the most confident first.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassCurves {
    pub(super) boxes: usize,
    pub(super) ranked: Vec<Ranked>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ranked {
    /// The index of its record, and its own among that image's detections.
    pub place: (usize, usize),
    pub score: f64,
    pub is_hit: bool,
}

impl ClassCurves {
    /// The curves of each class, in the order of their indices. `scores` are those of `truth`.
    pub fn of_classes(truth: &Dataset, scores: &BoxScores) -> Vec<Self> {
        let empty = scores.classes.iter().map(|class| Self { boxes: class.boxes, ranked: vec![] });
        let mut classes: Vec<_> = empty.collect();
        for image in in_id_order(truth) {
            let detections = scores.images.get(image).into_iter().flat_map(|one| &one.detections);
            for (index, one) in detections.enumerate().filter(|(_, d)| d.outcome != Match::Ignored)
            {
                let is_hit = one.outcome == Match::TruePositive;
                let ranked = Ranked { place: (image, index), score: one.score, is_hit };
                classes[one.class].ranked.push(ranked);
            }
        }
        classes.iter_mut().for_each(Self::rank);
        classes
    }

    /// All `classes` as one, which is how the suggested threshold is chosen.
    pub fn pooled(classes: &[Self]) -> Self {
        let ranked = classes.iter().flat_map(|class| &class.ranked).copied().collect();
        let mut pooled = Self { boxes: classes.iter().map(|class| class.boxes).sum(), ranked };
        pooled.rank();
        pooled
    }

    pub(super) fn rank(&mut self) {
        self.ranked.sort_by(|a, b| falling(a.score, b.score));
    }

    /// `[recall, precision]` at COCO's 101 recalls. The mean of these precisions is AP50.
    pub fn precision_recall(&self) -> Vec<[f64; 2]> {
        let hits = self.hits_so_far();
        let misses: Vec<f64> =
            (1..).zip(&hits).map(|(kept, hits)| f64::from(kept) - hits).collect();
        let mut curve: Vec<_> = COCO.rec_thrs.iter().map(|&recall| [recall, 0.0]).collect();
        let (_, reached) = precision_recall_curve(&hits, &misses, self.boxes, &COCO.rec_thrs);
        for point in reached {
            curve[point.rec_thr_idx][1] = point.precision;
        }
        curve
    }

    /// `[threshold, F1]` for each of `thresholds`.
    pub fn f1(&self, thresholds: &[f64]) -> Vec<[f64; 2]> {
        let hits = self.hits_so_far();
        let point = |&threshold: &f64| {
            let kept = self.ranked.partition_point(|one| one.score >= threshold);
            let f1 = |last: usize| 2.0 * hits[last] / (kept + self.boxes) as f64;
            [threshold, kept.checked_sub(1).map_or(0.0, f1)]
        };
        thresholds.iter().map(point).collect()
    }

    pub(super) fn ap50(&self) -> f64 {
        let hits: Vec<bool> = self.ranked.iter().map(|one| one.is_hit).collect();
        average_precision_ranked(&hits, None, self.boxes, &COCO.rec_thrs)
    }

    fn hits_so_far(&self) -> Vec<f64> {
        let add = |hits: &mut f64, one: &Ranked| {
            *hits += f64::from(u8::from(one.is_hit));
            Some(*hits)
        };
        self.ranked.iter().scan(0.0, add).collect()
    }
}
