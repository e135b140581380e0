//! The range of scores that the page's slider and F1 curves cover.

use railkit_vision::eval::BoxScores;

/// For a model that has found nothing right yet, and so suggests no threshold.
const FALLBACK_THRESHOLD: f64 = 0.3;

/// The scores that a reader can choose between.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    /// 0 and 1, unless another tool's scores lie outside them.
    pub low: f64,
    pub high: f64,
    /// The page leaves out the detections below this, which are most of them.
    pub least: f64,
    /// The one that the page opens with, and that its tables are for.
    pub first: f64,
}

impl Thresholds {
    pub fn of_boxes(scores: &BoxScores) -> Self {
        let first = scores.suggested.map_or(FALLBACK_THRESHOLD, |point| point.threshold);
        let detections = scores.images.iter().flat_map(|image| &image.detections);
        let range = Self::around(detections.map(|one| one.score), first);
        // The slider starts at 0.05, or at half of the first threshold if that is lower.
        let steps = ((first - range.low) / range.step() / 2.0).floor().min(5.0);
        Self { least: range.low + steps * range.step(), ..range }
    }

    /// A range that holds 0, 1 and all `scores`.
    pub fn around(scores: impl Iterator<Item = f64>, first: f64) -> Self {
        let widen = |(low, high): (f64, f64), score: f64| (low.min(score), high.max(score));
        let (low, high) = scores.fold((0.0, 1.0), widen);
        Self { low: low.floor(), high: high.ceil(), least: low.floor(), first }
    }

    pub fn step(&self) -> f64 {
        (self.high - self.low) / 100.0
    }
}
