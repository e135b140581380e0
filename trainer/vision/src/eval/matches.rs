//! What AP's matching made of each detection at IoU 0.5, image by image.

use super::matching::counts;
use crate::dataset::Annotation;

/// Whether leaving this box out is a mistake. A crowd and a `difficult` box need not be found.
pub fn must_be_found(label: &Annotation) -> bool {
    counts(label, 0)
}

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

/// How the detections that reach a score did on one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatchCounts {
    /// The boxes that were found.
    pub true_positives: usize,
    /// The detections that found no box.
    pub false_positives: usize,
    /// The boxes that were missed.
    pub false_negatives: usize,
}

impl ImageMatches {
    /// The detections with a score of `threshold` or more.
    pub fn kept(&self, threshold: f64) -> impl Iterator<Item = &MatchedDetection> {
        self.detections.iter().filter(move |one| one.score >= threshold)
    }

    /// The counts at `threshold`. The more confident choose first, so it changes no match.
    pub fn counts(&self, threshold: f64) -> MatchCounts {
        let count = |outcome| self.kept(threshold).filter(|one| one.outcome == outcome).count();
        let true_positives = count(Match::TruePositive);
        MatchCounts {
            true_positives,
            false_positives: count(Match::FalsePositive),
            false_negatives: self.boxes.saturating_sub(true_positives),
        }
    }
}
