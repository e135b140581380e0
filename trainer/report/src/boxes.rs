//! A detector's AP by class, and its detections beside the labels.
//!
//! Boxes are SVG over the picture, so they stay sharp and class names stay text.

use std::cmp::Reverse;

use railkit_vision::eval::{BoxScores, ClassScores, MatchCounts, OperatingPoint};
use railkit_vision::{BBox, Dataset};

use crate::pictures::{Gallery, Picture, spread};
use crate::score::Score;

/// For pictures of a model that has found nothing right yet, and so suggests no threshold.
const FALLBACK_THRESHOLD: f64 = 0.3;
/// Of each kind: spread evenly over the data set, and with the most mistakes.
const PAIRS: usize = 4;
const PAIR_SIDE: u32 = 640;
/// With more boxes than this, names would hide the picture; they are then in the tooltips only.
const MAX_NAMED_BOXES: usize = 30;

pub(crate) struct BoxSection<'a> {
    pub threshold: f64,
    /// Precision and recall over all classes, if the threshold is the one with the best F1.
    pub suggested: Option<(Score, Score)>,
    pub classes: Vec<ClassRow<'a>>,
    pub galleries: Vec<Gallery<Pair>>,
}

pub(crate) struct ClassRow<'a> {
    pub name: &'a str,
    pub boxes: usize,
    pub ap: Score,
    pub ap50: Score,
    pub precision: Score,
    pub recall: Score,
}

/// One picture twice: with its labels, and with its detections.
pub(crate) struct Pair {
    pub picture: Picture,
    pub overlays: [Overlay; 2],
    pub counts: MatchCounts,
    pub font_size: f32,
}

pub(crate) struct Overlay {
    pub boxes: Vec<DrawnBox>,
}

pub(crate) struct DrawnBox {
    pub bbox: BBox,
    pub hue: usize,
    pub caption: String,
    /// The caption's left end and baseline.
    pub anchor: [f32; 2],
}

impl<'a> BoxSection<'a> {
    pub fn new(dataset: &Dataset, scores: &'a BoxScores) -> Self {
        let threshold = scores.suggested.map_or(FALLBACK_THRESHOLD, |point| point.threshold);
        let gallery = |(title, images): (_, Vec<usize>)| {
            let pairs =
                images.into_iter().filter_map(|at| Pair::new(dataset, scores, at, threshold));
            Gallery { title, figures: pairs.collect() }
        };
        let chosen = [
            ("Predictions beside the labels", spread(dataset.len(), PAIRS)),
            ("The images with the most mistakes", worst(scores, threshold)),
        ];
        Self {
            threshold,
            suggested: scores.suggested.map(precision_and_recall),
            classes: (scores.classes.iter().filter(|class| !class.category.is_placeholder()))
                .map(ClassRow::new)
                .collect(),
            galleries: chosen.into_iter().map(gallery).collect(),
        }
    }
}

fn worst(scores: &BoxScores, threshold: f64) -> Vec<usize> {
    let counts = scores.images.iter().map(|image| image.counts(threshold));
    let mistakes = counts.map(|counts| counts.false_negatives + counts.false_positives);
    let mut images: Vec<_> = mistakes.enumerate().filter(|&(_, mistakes)| mistakes > 0).collect();
    images.sort_by_key(|&(_, mistakes)| Reverse(mistakes));
    images.into_iter().take(PAIRS).map(|(index, _)| index).collect()
}

fn precision_and_recall(point: OperatingPoint) -> (Score, Score) {
    (Score(point.precision), Score(point.recall))
}

impl<'a> ClassRow<'a> {
    fn new(class: &'a ClassScores) -> Self {
        let (precision, recall) =
            class.suggested.map_or((Score::NONE, Score::NONE), precision_and_recall);
        let (ap, ap50) = (Score(class.ap), Score(class.ap50));
        Self { name: &class.category.name, boxes: class.boxes, ap, ap50, precision, recall }
    }
}

impl Pair {
    fn new(dataset: &Dataset, scores: &BoxScores, index: usize, threshold: f64) -> Option<Self> {
        let (record, matches) = (&dataset.records()[index], &scores.images[index]);
        let picture = Picture::new(record, PAIR_SIDE)?;
        let font_size = picture.size.width.max(picture.size.height) as f32 / 42.0;
        let drawn = |bbox, class: usize, score: Option<f64>| {
            let bbox = BBox::from_xywh(bbox);
            let name = dataset.categories().get(class).map_or("?", |category| &category.name);
            DrawnBox {
                bbox,
                // The golden angle keeps neighbouring classes far apart in hue.
                hue: (50 + class * 137) % 360,
                caption: score.map_or_else(|| name.into(), |score| format!("{name} {score:.2}")),
                anchor: [bbox.x0.max(0.0), (bbox.y0 - font_size / 4.0).max(font_size)],
            }
        };
        let labels = record.annotations.iter().map(|label| drawn(label.bbox, label.class, None));
        let found = matches.kept(threshold).map(|one| drawn(one.bbox, one.class, Some(one.score)));
        let overlays = [labels.collect(), found.collect()].map(|boxes| Overlay { boxes });
        Some(Self { picture, overlays, counts: matches.counts(threshold), font_size })
    }
}

impl Overlay {
    pub fn has_captions(&self) -> bool {
        self.boxes.len() <= MAX_NAMED_BOXES
    }
}
