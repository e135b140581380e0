//! A detector's figures: by class, by size and by kind of error, with its curves and its confusions.

use railkit_vision::Dataset;
use railkit_vision::eval::{
    BoxErrors, BoxScores, ClassCurves, ClassScores, ErrorKind, OperatingPoint,
};

use crate::browser::describe;
use crate::chart::{Chart, Series};
use crate::confusion::Matrix;
use crate::score::Score;
use crate::thresholds::Thresholds;

/// Each size's name in COCO's figures, and its areas in words.
const SIZES: [(&str, &str); 3] =
    [("small", "up to 32 × 32"), ("medium", "up to 96 × 96"), ("large", "above 96 × 96")];
/// The F1 curves have a point at each of this many steps of the threshold.
const F1_STEPS: u32 = 100;

pub(crate) struct BoxSection<'a> {
    pub thresholds: Thresholds,
    /// Precision and recall over all classes, if the threshold is the one with the best F1.
    pub suggested: Option<(Score, Score)>,
    pub classes: Vec<ClassRow<'a>>,
    pub sizes: [SizeRow; 3],
    pub errors: [ErrorRow; 6],
    pub charts: [Chart<'a>; 2],
    pub matrix: Matrix<'a>,
}

pub(crate) struct ClassRow<'a> {
    pub index: usize,
    pub name: &'a str,
    pub boxes: usize,
    pub ap: Score,
    pub ap50: Score,
    pub ap_by_size: [Score; 3],
    pub precision: Score,
    pub recall: Score,
}

pub(crate) struct SizeRow {
    pub name: &'static str,
    pub areas: &'static str,
    pub boxes: usize,
    pub ap: Score,
    pub ar: Score,
}

pub(crate) struct ErrorRow {
    pub title: &'static str,
    pub meaning: &'static str,
    pub ap50_lost: Score,
    /// The length of its bar, which is whole for the dearest kind.
    pub percent: f64,
    /// At the suggested threshold.
    pub count: usize,
}

impl<'a> BoxSection<'a> {
    pub fn new(dataset: &'a Dataset, scores: &'a BoxScores, errors: &BoxErrors) -> Self {
        let thresholds = Thresholds::of_boxes(scores);
        let classes = scores.classes.iter().enumerate();
        Self {
            thresholds,
            suggested: scores.suggested.map(precision_and_recall),
            classes: (classes.filter(|(_, class)| !class.category.is_placeholder()))
                .map(|(index, class)| ClassRow::new(index, class))
                .collect(),
            sizes: std::array::from_fn(|size| SizeRow::new(scores, size)),
            errors: error_rows(errors, dataset.len(), thresholds.first),
            charts: charts(dataset, scores, thresholds),
            matrix: Matrix::of_boxes(dataset.categories(), errors, thresholds.first),
        }
    }
}

fn precision_and_recall(point: OperatingPoint) -> (Score, Score) {
    (Score(point.precision), Score(point.recall))
}

impl<'a> ClassRow<'a> {
    fn new(index: usize, class: &'a ClassScores) -> Self {
        let (precision, recall) =
            class.suggested.map_or((Score::NONE, Score::NONE), precision_and_recall);
        let (name, boxes, ap_by_size) = (&class.category.name, class.boxes, class.ap_by_size);
        let (ap, ap50, ap_by_size) = (Score(class.ap), Score(class.ap50), ap_by_size.map(Score));
        Self { index, name, boxes, ap, ap50, ap_by_size, precision, recall }
    }
}

impl SizeRow {
    fn new(scores: &BoxScores, size: usize) -> Self {
        let (name, areas) = SIZES[size];
        let figure = |kind: &str| {
            let stat = scores.stats.iter().find(|(stat, _)| *stat == format!("{kind}_{name}"));
            stat.map_or(Score::NONE, |&(_, value)| Score(value))
        };
        Self { name, areas, boxes: scores.boxes_by_size[size], ap: figure("AP"), ar: figure("AR") }
    }
}

fn error_rows(errors: &BoxErrors, images: usize, threshold: f64) -> [ErrorRow; 6] {
    let mistakes = (0..images).flat_map(|image| errors.mistakes(image, threshold));
    let kinds: Vec<ErrorKind> = mistakes.map(|mistake| mistake.kind).collect();
    let lost = errors.ap50_lost();
    let most = lost.iter().map(|&(_, lost)| lost).fold(1e-3, f64::max);
    lost.map(|(kind, lost)| {
        let (title, meaning) = describe(kind);
        let count = kinds.iter().filter(|&&other| other == kind).count();
        // Rounding can leave a hair less than nothing, which would be shown with a minus.
        let lost = if lost > 0.0 { lost } else { 0.0 };
        ErrorRow { title, meaning, ap50_lost: Score(lost), percent: 100.0 * lost / most, count }
    })
}

/// Precision over recall, and F1 over the threshold, for each class that has boxes.
fn charts<'a>(dataset: &Dataset, scores: &'a BoxScores, range: Thresholds) -> [Chart<'a>; 2] {
    let curves = ClassCurves::of_classes(dataset, scores);
    let series = |points: &dyn Fn(&ClassCurves) -> Vec<[f64; 2]>| {
        let classes = scores.classes.iter().zip(&curves).enumerate();
        let labelled = classes.filter(|(_, (class, _))| class.boxes > 0);
        Vec::from_iter(labelled.map(|(index, (class, curves))| Series {
            name: &class.category.name,
            points: points(curves),
            class: Some(index),
        }))
    };
    let step = (range.high - range.low) / f64::from(F1_STEPS);
    let thresholds: Vec<_> = (0..=F1_STEPS).map(|at| range.low + f64::from(at) * step).collect();
    let mut precision = series(&ClassCurves::precision_recall);
    let mut f1 = series(&|curves| curves.f1(&thresholds));
    if let [first, _, ..] = &precision[..] {
        let mean = |at: usize| {
            let sum: f64 = precision.iter().map(|class| class.points[at][1]).sum();
            [first.points[at][0], sum / precision.len() as f64]
        };
        let points = (0..first.points.len()).map(mean).collect();
        precision.push(Series { name: "mean of the classes", points, class: None });
        let points = ClassCurves::pooled(&curves).f1(&thresholds);
        f1.push(Series { name: "all classes together", points, class: None });
    }
    [
        Chart::by_class("Precision", "recall", &precision),
        Chart::by_class("F1", "score threshold", &f1),
    ]
}
