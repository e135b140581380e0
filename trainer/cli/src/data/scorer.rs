//! Evaluators: each rank predicts its shard, and rank 0 scores them all.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use railkit_registry::{Error, Registry};
use railkit_trainer::{BoxError, Evaluation, Evaluator, Metrics};
use railkit_vision::eval::{Accuracy, BoxScores, Guess, ResultRow};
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
    let scorer = |classifies| Scorer { classifies, summary: Arc::default() };
    registry.add("CocoEvaluator", move |_: CocoEvaluator, _| Ok(scorer(false)))?;
    registry.add("Accuracy", move |_: AccuracyEvaluator, _| Ok(scorer(true)))?;
    registry.label::<Scorer>("evaluator");
    Ok(())
}

/// What an evaluator block builds. Clones share their summary.
#[derive(Clone)]
pub struct Scorer {
    classifies: bool,
    summary: Arc<Mutex<String>>,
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
        let source = dataset.source().display();
        anyhow::ensure!(
            dataset.is_classification() == self.classifies,
            "{source} has {has}, so its `evaluator` must be `{needs}`"
        );
        Ok(())
    }

    /// Runs `predict` on this rank's batches. Only rank 0 returns metrics, and writes the predictions.
    pub fn evaluate(
        &self,
        loader: &Loader,
        predict: &mut dyn FnMut(&Batch) -> Result<Predictions, BoxError>,
        evaluation: &Evaluation,
    ) -> Result<Metrics, BoxError> {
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
            return Ok(Metrics::new());
        }
        let (metrics, summary) = if self.classifies {
            write(evaluation, "predictions", &prediction_rows(dataset, &verdicts))?;
            let guesses: Vec<Guess> = verdicts.iter().filter_map(|verdict| verdict.guess).collect();
            let accuracy = Accuracy::new(dataset.categories(), &guesses);
            (
                CLASS_METRICS.into_iter().zip([accuracy.top1, accuracy.top5]).collect(),
                tables::accuracy(&accuracy),
            )
        } else {
            write(evaluation, "detections", &rows)?;
            let scores = BoxScores::new(dataset, &rows)?;
            (scores.stats.to_vec(), tables::boxes(&scores))
        };
        *self.summary.lock().unwrap_or_else(PoisonError::into_inner) = summary;
        Ok(metrics.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// The last evaluation's table of classes, or nothing if there was none on this rank.
    pub fn summary(&self) -> String {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// An evaluator of `dataset` that also tells the trainer, before any training, what it will report.
pub(crate) struct Declared<'a, E> {
    pub evaluator: E,
    pub dataset: &'a Dataset,
}

impl<T, E: Evaluator<T>> Evaluator<T> for Declared<'_, E> {
    fn evaluate(&mut self, task: &mut T, evaluation: &Evaluation) -> Result<Metrics, BoxError> {
        self.evaluator.evaluate(task, evaluation)
    }

    fn metric_names(&self) -> Option<Vec<String>> {
        if self.dataset.is_classification() {
            return Some(CLASS_METRICS.map(String::from).into());
        }
        let of_no_detections = BoxScores::new(self.dataset, &[]).ok()?;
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
    let row = |verdict: &Verdict| {
        let (record, (class, score)) = (&dataset.records()[verdict.index], verdict.best?);
        let name = record.path.strip_prefix(dataset.source()).unwrap_or(&record.path);
        Some(serde_json::json!({
            "image_id": record.id,
            "file_name": name.to_string_lossy(),
            "category_id": dataset.categories().get(class)?.id,
            "score": score,
        }))
    };
    verdicts.iter().filter_map(row).collect()
}

/// The split called `test` gets a file of its own, so that it does not replace validation's.
fn write(evaluation: &Evaluation, stem: &str, rows: &impl Serialize) -> Result<(), BoxError> {
    let Some(folder) = evaluation.folder.map(Path::to_owned) else { return Ok(()) };
    let suffix = if evaluation.split == "test" { "_test" } else { "" };
    let file = folder.join(format!("{stem}{suffix}.json"));
    Ok(railkit_checkpoint::write_atomically(&file, &serde_json::to_vec(rows)?)?)
}
