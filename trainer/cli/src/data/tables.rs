//! Scores as plain tables.

use railkit_vision::eval::{Accuracy, BoxScores, COCO_DETECTION_CAP};

use crate::console::{figure, table};

/// Each class's figures, and the threshold that its precision and recall are for.
pub(crate) fn boxes(scores: &BoxScores) -> String {
    let real = scores.classes.iter().filter(|class| !class.category.is_placeholder());
    let rows = real.map(|class| {
        let [precision, recall] = class.suggested.map_or([-1.0; 2], |at| [at.precision, at.recall]);
        let figures = [class.ap, class.ap50, precision, recall].map(figure);
        [class.category.name.clone(), class.boxes.to_string()].into_iter().chain(figures).collect()
    });
    let advice = scores.suggested.map(|at| {
        let (threshold, precision, recall) = (at.threshold, at.precision, at.recall);
        format!("suggested threshold {threshold:.3}: precision {precision:.3}, recall {recall:.3} at IoU 0.5\n")
    });
    let cap = (scores.detection_cap > COCO_DETECTION_CAP).then(|| {
        format!(
            "an image has over {COCO_DETECTION_CAP} objects, so up to {} detections of a class count in each, in AR100 too\n",
            scores.detection_cap
        )
    });
    table(&["class", "boxes", "AP", "AP50", "precision", "recall"], rows)
        + &advice.unwrap_or_default()
        + &cap.unwrap_or_default()
}

/// Each class's figures. A class that was never predicted has no precision.
pub(crate) fn accuracy(accuracy: &Accuracy) -> String {
    let real = accuracy.classes.iter().filter(|class| !class.category.is_placeholder());
    let rows = real.map(|class| {
        let shares = [class.precision(), class.recall(), class.f1()];
        let figures = shares.map(|share| figure(share.unwrap_or(-1.0)));
        [class.category.name.clone(), class.images.to_string()].into_iter().chain(figures).collect()
    });
    table(&["class", "images", "precision", "recall", "F1"], rows)
}
