//! The score threshold with the best F1, and precision and recall at a threshold.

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

/// Boxes to find, and the detections that count at IoU 0.5.
pub(super) struct Tally {
    pub boxes: usize,
    pub detections: Vec<Counted>,
}

#[derive(Clone, Copy)]
pub(super) struct Counted {
    /// Its place among the results.
    pub row: usize,
    pub score: f64,
    /// The box that it found, among its image's annotations.
    pub label: Option<usize>,
}

impl Tally {
    pub fn pooled(tallies: &[Self]) -> Self {
        let detections = tallies.iter().flat_map(|tally| &tally.detections).copied().collect();
        Self { boxes: tallies.iter().map(|tally| tally.boxes).sum(), detections }
    }

    pub fn at(&self, threshold: f64) -> OperatingPoint {
        let kept = || self.detections.iter().filter(|one| one.score >= threshold);
        let hits = kept().filter(|one| one.label.is_some()).count() as f64;
        let precision = hits / kept().count().max(1) as f64;
        OperatingPoint { threshold, precision, recall: hits / self.boxes.max(1) as f64 }
    }

    pub fn best(mut self) -> Option<OperatingPoint> {
        self.detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        let (mut kept, mut hits, mut best) = (0, 0, (0.0, None));
        // A threshold cannot part equal scores.
        for tied in self.detections.chunk_by(|a, b| a.score == b.score) {
            kept += tied.len();
            hits += tied.iter().filter(|one| one.label.is_some()).count();
            let f1 = 2.0 * hits as f64 / (kept + self.boxes) as f64;
            if f1 > best.0 {
                best = (f1, Some(tied[0].score));
            }
        }
        best.1.map(|threshold| self.at(threshold))
    }
}
