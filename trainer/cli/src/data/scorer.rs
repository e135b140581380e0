//! Evaluators: each rank predicts its shard, and rank 0 scores them all.

use railkit_registry::{Error, Registry};
use railkit_trainer::{BoxError, Evaluation, Metrics};
use railkit_vision::eval::{Accuracy, BoxScores, Guess, ResultRow, named_rows};
use railkit_vision::{Batch, Dataset, Predictions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Loader, tables};

const CLASS_METRICS: [&str; 2] = ["accuracy", "top5"];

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

/// Scores classes by how often the first is right, and writes them to `predictions.json`.
#[derive(Deserialize, JsonSchema)]
struct AccuracyEvaluator {}

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    let scorer = |classifies| Scorer { classifies };
    registry.add("CocoEvaluator", move |_: CocoEvaluator, _| Ok(scorer(false)))?;
    registry.add("Accuracy", move |_: AccuracyEvaluator, _| Ok(scorer(true)))?;
    registry.label::<Scorer>("evaluator");
    Ok(())
}

/// What an evaluator block builds.
#[derive(Clone)]
pub struct Scorer {
    classifies: bool,
}

/// The result of one evaluation.
#[non_exhaustive]
pub struct Scores {
    /// The figures over all classes.
    pub metrics: Metrics,
    /// The figures by class, as text.
    pub table: String,
    /// For boxes, the score threshold with the best F1.
    pub threshold: Option<f32>,
    /// The predictions, as JSON.
    pub results: Vec<u8>,
}

/// What a classifier said about the image at `index`.
#[derive(Serialize, Deserialize)]
struct Verdict {
    index: usize,
    guess: Option<Guess>,
    /// The class with the highest score, and that score.
    best: Option<(usize, f32)>,
}

impl Scorer {
    /// Refuses a data set of the other kind, before any training is spent.
    pub fn check(&self, dataset: &Dataset) -> anyhow::Result<()> {
        let (has, needs) = if self.classifies {
            ("boxes", "CocoEvaluator")
        } else {
            ("classes of whole images", "Accuracy")
        };
        let source = crate::console::shown(dataset.source());
        anyhow::ensure!(
            dataset.is_classification() == self.classifies,
            "{source} has {has}, so its `evaluator` must be `{needs}`"
        );
        Ok(())
    }

    /// Runs `predict` on this rank's batches. Only rank 0 gets the scores.
    pub fn evaluate(
        &self,
        loader: &Loader,
        predict: &mut dyn FnMut(&Batch) -> Result<Predictions, BoxError>,
        evaluation: &Evaluation,
    ) -> Result<Option<Scores>, BoxError> {
        let dataset = loader.dataset();
        self.check(dataset)?;
        let (mut rows, mut verdicts) = (Vec::new(), Vec::new());
        for batch in loader.reader().epoch(0) {
            let batch = batch?.data;
            match (predict(&batch)?, self.classifies) {
                (Predictions::Detections(found), false) => {
                    for (image, found) in batch.images.iter().zip(found) {
                        rows.extend(
                            found
                                .iter()
                                .filter_map(|one| ResultRow::new(one, image, dataset.categories())),
                        );
                    }
                }
                (Predictions::Classes(scores), true) => {
                    let images = batch.images.iter().zip(scores);
                    verdicts.extend(
                        images.map(|(image, scores)| verdict(dataset, image.index, &scores)),
                    );
                }
                _ => {
                    return Err(
                        "one of the model and the `evaluator` is for boxes, the other for classes"
                            .into(),
                    );
                }
            }
        }
        // The stable sorts undo the sharding, so the files are the same on any number of ranks.
        let (mut rows, mut verdicts) = (evaluation.gather(rows)?, evaluation.gather(verdicts)?);
        rows.sort_by_key(|row| row.image_id);
        verdicts.sort_by_key(|verdict| verdict.index);
        if evaluation.collective.ranks().rank > 0 {
            return Ok(None);
        }
        let (figures, table, threshold, results) = if self.classifies {
            let guesses: Vec<Guess> = verdicts.iter().filter_map(|verdict| verdict.guess).collect();
            let accuracy = Accuracy::new(dataset.categories(), &guesses);
            let figures = CLASS_METRICS.into_iter().zip([accuracy.top1, accuracy.top5]).collect();
            let results = serde_json::to_vec(&prediction_rows(dataset, &verdicts))?;
            (figures, tables::accuracy(&accuracy), None, results)
        } else {
            let scores = BoxScores::new(dataset, &rows)?;
            let threshold = scores.suggested.map(|point| point.threshold as f32);
            let results = serde_json::to_vec(&named_rows(dataset, &rows))?;
            (scores.stats.to_vec(), tables::boxes(&scores), threshold, results)
        };
        let metrics = figures.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Some(Scores { metrics, table, threshold, results }))
    }

    /// The names of the figures that it will report on `dataset`.
    pub(crate) fn metric_names(&self, dataset: &Dataset) -> Option<Vec<String>> {
        if self.classifies {
            return Some(CLASS_METRICS.map(String::from).into());
        }
        let of_no_detections = BoxScores::new(dataset, &[]).ok()?;
        Some(of_no_detections.stats.map(|(name, _)| name.to_owned()).into())
    }
}

fn verdict(dataset: &Dataset, index: usize, scores: &[f32]) -> Verdict {
    let finite = scores.iter().copied().enumerate().filter(|(_, score)| score.is_finite());
    Verdict {
        index,
        guess: dataset.records()[index].class.map(|class| Guess::new(class, scores)),
        best: finite.rev().max_by(|a, b| a.1.total_cmp(&b.1)),
    }
}

fn prediction_rows(dataset: &Dataset, verdicts: &[Verdict]) -> Vec<serde_json::Value> {
    let names = dataset.file_names();
    let row = |verdict: &Verdict| {
        let (record, (class, score)) = (&dataset.records()[verdict.index], verdict.best?);
        let category = dataset.categories().get(class)?;
        Some(serde_json::json!({
            "image_id": record.id,
            "file_name": railkit_vision::dataset::path_as_text(&names[verdict.index]),
            "category_id": category.id,
            "category_name": category.name,
            "score": score,
        }))
    };
    verdicts.iter().filter_map(row).collect()
}

/// Where a run keeps its predictions. The test split has a file of its own beside validation's.
pub(crate) fn results_file(dataset: &Dataset, split: &str) -> String {
    let stem = if dataset.is_classification() { "predictions" } else { "detections" };
    format!("{stem}{}.json", if split == "test" { "_test" } else { "" })
}
