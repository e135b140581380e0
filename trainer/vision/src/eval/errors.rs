//! Why detections are wrong, in the kinds of TIDE (Bolya et al., 2020).
//!
//! Nothing is matched here. `hotcoco`'s own TIDE would match anew, without `difficult` boxes, and
//! does not tell which detection made which error; a test holds our figures to its.

use hotcoco::primitives::sim::bbox_iou_pair;
use rayon::prelude::*;

use super::matching::LEAST_IOU;
use super::{BoxScores, Confusion, ImageMatches, Match, must_be_found};
use crate::Dataset;
use crate::dataset::{Annotation, Record};

/// A detection that overlaps no box by more than this lies on the background.
const BACKGROUND_IOU: f64 = 0.1;

/// What went wrong with a detection or a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The detection fits a box of another class.
    Class,
    /// It overlaps a box of its class, but with an IoU between 0.1 and 0.5.
    Place,
    /// It overlaps only boxes of other classes, and those badly.
    Both,
    /// It fits a box that a more confident detection has found.
    Duplicate,
    /// It overlaps no box by more than 0.1.
    Background,
    /// The box was not found, and no error of class or place lies on it.
    Missed,
}

impl ErrorKind {
    /// Every kind.
    pub const ALL: [Self; 6] =
        [Self::Class, Self::Place, Self::Both, Self::Duplicate, Self::Background, Self::Missed];

    /// One word for it, as in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Class => "class",
            Self::Place => "place",
            Self::Both => "both",
            Self::Duplicate => "duplicate",
            Self::Background => "background",
            Self::Missed => "missed",
        }
    }
}

/// Why a detection found no box. Boxes are indices into its image's annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FalsePositive {
    /// Any kind but [`ErrorKind::Missed`].
    pub kind: ErrorKind,
    /// For an error of class or place, the box that it would fit without that error.
    pub target: Option<usize>,
    /// The box of another class that it fits, also where its kind is [`ErrorKind::Place`].
    confused_with: Option<usize>,
}

/// One error at a score threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mistake {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The class of the detection, or of the missed box.
    pub class: usize,
}

/// The errors among a data set's matched detections.
#[derive(Clone, Debug)]
pub struct BoxErrors<'a> {
    pub(super) truth: &'a Dataset,
    pub(super) scores: &'a BoxScores,
    /// For each image, in the order of its detections.
    false_positives: Vec<Vec<Option<FalsePositive>>>,
}

impl<'a> BoxErrors<'a> {
    /// Finds the kind of each false positive. `None` unless `scores` are those of `truth`.
    pub fn new(truth: &'a Dataset, scores: &'a BoxScores) -> Option<Self> {
        let of_image = |(record, matches): (&Record, &ImageMatches)| {
            let labels = &record.annotations;
            let mut found = matches.detections.iter().filter_map(|one| one.label);
            found.all(|label| label < labels.len()).then(|| false_positives(labels, matches))
        };
        if (truth.len(), truth.categories().len()) != (scores.images.len(), scores.classes.len()) {
            return None;
        }
        let images = truth.records().par_iter().zip(&scores.images).map(of_image);
        Some(Self { truth, scores, false_positives: images.collect::<Option<_>>()? })
    }

    /// For each detection of the record at `image`, why it is a false positive, if it is one.
    pub fn false_positives(&self, image: usize) -> &[Option<FalsePositive>] {
        self.false_positives.get(image).map_or(&[], Vec::as_slice)
    }

    /// The errors in the record at `image` when detections below `threshold` are dropped.
    pub fn mistakes(&self, image: usize, threshold: f64) -> Vec<Mistake> {
        let Some(record) = self.truth.records().get(image) else { return Vec::new() };
        let mut is_missed: Vec<bool> = record.annotations.iter().map(must_be_found).collect();
        let mut mistakes = Vec::new();
        let detections = self.scores.images[image].detections.iter();
        for (one, error) in detections.zip(self.false_positives(image)) {
            if one.score >= threshold {
                let label = one.label.or(error.and_then(|error| error.target));
                label.into_iter().for_each(|label| is_missed[label] = false);
                mistakes.extend(error.map(|error| Mistake { kind: error.kind, class: one.class }));
            }
        }
        let missed = record.annotations.iter().zip(is_missed).filter(|&(_, is_missed)| is_missed);
        let kind = ErrorKind::Missed;
        mistakes.extend(missed.map(|(label, _)| Mistake { kind, class: label.class }));
        mistakes
    }

    /// The confusion matrix at `threshold`. A box that no detection of its own class has found is
    /// taken for the class of the most confident one that fits it.
    pub fn confusion(&self, threshold: f64) -> Confusion {
        let mut confusion = Confusion::default();
        for (image, record) in self.truth.records().iter().enumerate() {
            let mut is_open: Vec<bool> = record.annotations.iter().map(must_be_found).collect();
            let all = self.scores.images[image].detections.iter().zip(self.false_positives(image));
            let mut kept: Vec<_> = all.filter(|(one, _)| one.score >= threshold).collect();
            kept.retain(|(one, _)| one.outcome != Match::Ignored);
            kept.sort_by(|a, b| {
                a.1.is_some().cmp(&b.1.is_some()).then(b.0.score.total_cmp(&a.0.score))
            });
            for (one, error) in kept {
                let label = one.label.or(error.and_then(|error| error.confused_with));
                let label = label.filter(|&label| std::mem::take(&mut is_open[label]));
                confusion.add(label.map(|label| record.annotations[label].class), Some(one.class));
            }
            let open = record.annotations.iter().zip(is_open).filter(|&(_, is_open)| is_open);
            open.for_each(|(label, _)| confusion.add(Some(label.class), None));
        }
        confusion
    }

    /// How often a detection that reaches `threshold` fits a box of another class. Unlike
    /// [`Self::confusion`], this counts a second class on a box that was also found.
    pub fn wrong_classes(&self, threshold: f64) -> Confusion {
        let mut confusion = Confusion::default();
        for (image, record) in self.truth.records().iter().enumerate() {
            let all = self.scores.images[image].detections.iter().zip(self.false_positives(image));
            for (one, error) in all.filter(|(one, _)| one.score >= threshold) {
                if let Some(label) = error.and_then(|error| error.confused_with) {
                    confusion.add(Some(record.annotations[label].class), Some(one.class));
                }
            }
        }
        confusion
    }
}

fn false_positives(labels: &[Annotation], matches: &ImageMatches) -> Vec<Option<FalsePositive>> {
    // From left to right, so that a detection is compared with the boxes of one upright strip only.
    let mut order: Vec<usize> = (0..labels.len()).filter(|&at| !labels[at].crowd).collect();
    order.sort_by(|&a, &b| labels[a].bbox[0].total_cmp(&labels[b].bbox[0]));
    let widest = order.iter().map(|&at| labels[at].bbox[2]).fold(0.0, f64::max);
    let explain = |bbox: [f64; 4], class: usize| {
        let first = order.partition_point(|&at| labels[at].bbox[0] + widest < bbox[0]);
        let strip =
            order[first..].iter().take_while(|&&at| labels[at].bbox[0] <= bbox[0] + bbox[2]);
        // The best overlap with a box of its own class, and with one of another.
        let mut best = [(0.0, None); 2];
        for &at in strip {
            let iou = bbox_iou_pair(bbox, labels[at].bbox, false);
            let best = &mut best[usize::from(labels[at].class != class)];
            if iou > best.0 || (iou == best.0 && Some(at) < best.1) {
                *best = (iou, Some(at));
            }
        }
        let [(own_iou, own), (other_iou, other)] = best;
        let (kind, target) = match (own_iou, other_iou) {
            (BACKGROUND_IOU..=LEAST_IOU, _) => (ErrorKind::Place, own),
            (_, LEAST_IOU..) => (ErrorKind::Class, other),
            (LEAST_IOU.., _) => (ErrorKind::Duplicate, None),
            (_, ..=BACKGROUND_IOU) => (ErrorKind::Background, None),
            _ => (ErrorKind::Both, None),
        };
        FalsePositive { kind, target, confused_with: other.filter(|_| other_iou >= LEAST_IOU) }
    };
    (matches.detections.iter())
        .map(|one| (one.outcome == Match::FalsePositive).then(|| explain(one.bbox, one.class)))
        .collect()
}
