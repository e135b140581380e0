//! What AP's matching made of each detection at IoU 0.5, image by image.

/// One image's detections, matched to its boxes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ImageMatches {
    /// The number of its boxes that must be found: those that are no crowd and not `difficult`.
    pub boxes: usize,
    /// Its detections, in the order of the results.
    pub detections: Vec<MatchedDetection>,
}

/// A detection and what it counts as.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MatchedDetection {
    /// Left, top, width and height.
    pub bbox: [f64; 4],
    /// The index of its class.
    pub class: usize,
    /// The confidence.
    pub score: f64,
    /// What it counts as.
    pub outcome: Match,
    /// For a true positive, the index of the box that it found among its image's annotations.
    pub label: Option<usize>,
}

/// What a detection counts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// It found a box that no more confident detection had found.
    TruePositive,
    /// It found none.
    FalsePositive,
    /// It lies on a crowd or a `difficult` box, or beyond the cap on detections.
    Ignored,
}

impl ImageMatches {
    /// The detections with a score of `threshold` or more.
    pub fn kept(&self, threshold: f64) -> impl Iterator<Item = &MatchedDetection> {
        self.detections.iter().filter(move |one| one.score >= threshold)
    }
}
