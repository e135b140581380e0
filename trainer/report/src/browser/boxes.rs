//! A detector's images for the browser.

use std::cmp::Reverse;

use railkit_vision::Dataset;
use railkit_vision::dataset::Record;
use railkit_vision::eval::{
    BoxErrors, BoxScores, ErrorKind, FalsePositive, Match, MatchedDetection, must_be_found,
};
use serde::Serialize;

use super::suspects::{Suspect, Suspects, confident_from};
use super::worst::{self, Filter};
use super::{Browser, file_names, picture};
use crate::thresholds::Thresholds;

/// A picture's longest side is the least in this range that gives a typical box [`BOX_SIDE`] pixels.
const SIDES: [u32; 2] = [512, 1536];
const BOX_SIDE: f64 = 20.0;

/// What a kind of error is called in the page, and what it means.
pub(crate) fn describe(kind: ErrorKind) -> (&'static str, &'static str) {
    match kind {
        ErrorKind::Class => ("wrong class", "The box fits a label of another class."),
        ErrorKind::Place => ("wrong place", "The class is right, but the IoU is only 0.1 to 0.5."),
        ErrorKind::Both => ("class and place", "The box only grazes a label of another class."),
        ErrorKind::Duplicate => ("duplicate", "A more confident box has found the same label."),
        ErrorKind::Background => ("background", "The box lies where there is no label."),
        ErrorKind::Missed => ("missed", "No box lies on the label, not even a wrong one."),
    }
}

/// Boxes are arrays, since there may be a hundred thousand. `figures.js` names their items.
#[derive(Serialize)]
struct Boxes {
    /// The box, the class, and whether it must be found.
    labels: Vec<([f32; 4], usize, bool)>,
    detections: Vec<Detection>,
}

/// The box, the class, the score, what it counts as, the label that it found or aimed at, and
/// whether it is a suspect.
#[derive(Serialize)]
struct Detection([f32; 4], usize, f32, &'static str, Option<usize>, bool);

impl<'a> Browser<'a> {
    pub fn of_boxes(
        dataset: &'a Dataset,
        scores: &BoxScores,
        errors: &BoxErrors,
        thresholds: Thresholds,
    ) -> Self {
        let kept = scores.images.iter().flat_map(|image| image.kept(thresholds.first));
        let right = kept.filter(|one| one.outcome == Match::TruePositive).map(|one| one.score);
        let images = Images { dataset, scores, errors, confident: confident_from(right.collect()) };
        let names = file_names(dataset);
        let suspects = images.suspects(&names);

        let mistakes = |image| errors.mistakes(image, thresholds.first);
        let counts: Vec<usize> = (0..dataset.len()).map(|image| mistakes(image).len()).collect();
        let mut worst: Vec<usize> = (0..dataset.len()).filter(|&at| counts[at] > 0).collect();
        worst.sort_by_key(|&image| Reverse(counts[image]));
        let filters = |image| {
            let mistakes = mistakes(image).into_iter();
            mistakes.flat_map(|m| [Filter::Kind(m.kind.name()), Filter::Class(m.class)]).collect()
        };
        let order = worst::order(dataset.len(), &worst, suspects.images(), filters);
        let entries = picture::embed(dataset, &names, &order, |image| {
            (images.boxes(image, thresholds.least), picture_side(&dataset.records()[image]))
        });
        let kinds = ErrorKind::ALL.map(|kind| (kind.name(), describe(kind).0)).into();
        Self { has_boxes: true, kinds, ..Self::new(dataset, &entries, thresholds, suspects) }
    }
}

struct Images<'a, 's> {
    dataset: &'a Dataset,
    scores: &'s BoxScores,
    errors: &'s BoxErrors<'s>,
    confident: f64,
}

impl<'a> Images<'a, '_> {
    fn detections(
        &self,
        image: usize,
    ) -> impl Iterator<Item = (&MatchedDetection, Option<FalsePositive>)> {
        let errors = self.errors.false_positives(image).iter().copied();
        self.scores.images[image].detections.iter().zip(errors)
    }

    /// A second class on a box that was also found with its own says nothing against the label.
    fn is_suspect(&self, image: usize, one: &MatchedDetection, error: FalsePositive) -> bool {
        let mut confident = self.scores.images[image].kept(self.confident);
        one.score >= self.confident
            && match error.kind {
                ErrorKind::Background => true,
                ErrorKind::Class => !confident.any(|other| other.label == error.target),
                _ => false,
            }
    }

    fn suspects(&self, names: &[String]) -> Suspects<'a> {
        let name = |class: usize| self.dataset.categories()[class].name.as_str();
        let mut all = Vec::new();
        for (image, record) in self.dataset.records().iter().enumerate() {
            let wrong = self.detections(image).filter_map(|(one, error)| Some((one, error?)));
            for (one, error) in wrong.filter(|&(one, error)| self.is_suspect(image, one, error)) {
                all.push(Suspect {
                    image,
                    file_name: names[image].clone(),
                    is_embedded: false,
                    label: error.target.map(|label| name(record.annotations[label].class)),
                    predicted: name(one.class),
                    score: one.score,
                    bbox: Some(one.bbox.map(|value| value.round() as i64)),
                });
            }
        }
        Suspects::new(all)
    }

    fn boxes(&self, image: usize, least: f64) -> Boxes {
        let rounded = |bbox: [f64; 4]| bbox.map(|value| ((value * 10.0).round() / 10.0) as f32);
        let labels = self.dataset.records()[image].annotations.iter();
        let labels = labels.map(|label| (rounded(label.bbox), label.class, must_be_found(label)));
        let kept = self.detections(image).filter(|(one, _)| one.score >= least);
        let detections = kept.map(|(one, error)| {
            let (kind, label) = match (error, one.label) {
                (Some(error), _) => (error.kind.name(), error.target),
                (None, Some(label)) => ("right", Some(label)),
                (None, None) => ("ignored", None),
            };
            let is_suspect = error.is_some_and(|error| self.is_suspect(image, one, error));
            Detection(rounded(one.bbox), one.class, one.score as f32, kind, label, is_suspect)
        });
        Boxes { labels: labels.collect(), detections: detections.collect() }
    }
}

fn picture_side(record: &Record) -> u32 {
    let mut sides: Vec<f64> = record.annotations.iter().map(|label| label.area.sqrt()).collect();
    sides.sort_by(f64::total_cmp);
    let longest = record.size.map_or(0, |size| size.width.max(size.height));
    let wanted =
        sides.get(sides.len() / 2).map_or(0.0, |side| f64::from(longest) * BOX_SIDE / side);
    (wanted as u32).clamp(SIDES[0], SIDES[1])
}
