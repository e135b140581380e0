//! How a validation or test split is scored.

use railkit_registry::{Error, Registry};
use schemars::JsonSchema;
use serde::Deserialize;

/// What `evaluator` builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvaluatorSpec {
    /// COCO's AP and AR of boxes.
    Coco,
    /// The accuracy of whole images' classes.
    Accuracy,
}

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.add("CocoEvaluator", |_: CocoEvaluator, _| Ok(EvaluatorSpec::Coco))?;
    registry.add("Accuracy", |_: AccuracyEvaluator, _| Ok(EvaluatorSpec::Accuracy))?;
    registry.label::<EvaluatorSpec>("evaluator");
    Ok(())
}

/// Scores boxes by COCO's AP and AR, and writes them to `detections.json`.
#[derive(Deserialize, JsonSchema)]
struct CocoEvaluator {
    /// What is scored.
    #[serde(default, rename = "iou_types")]
    _types: Vec<IouType>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum IouType {
    Bbox,
}

/// Scores classes by balanced accuracy, accuracy and macro-F1, and writes them to `predictions.json`.
#[derive(Deserialize, JsonSchema)]
struct AccuracyEvaluator {}
