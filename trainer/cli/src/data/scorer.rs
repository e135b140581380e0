//! Evaluators: each rank predicts its shard, and rank 0 scores them all.

use railkit_components::EvaluatorSpec;
use railkit_predict::{Prediction, most_likely};
use railkit_trainer::{BoxError, Evaluation, Metrics};
use railkit_vision::eval::{Accuracy, BoxScores, Guess, ResultRow, named_rows};
use railkit_vision::{Batch, Dataset, Detection};
use serde::{Deserialize, Serialize};

use super::loader::Loader;
use super::{metrics, tables};
use crate::runs::{RESULTS, TEST_RESULTS};

const WRONG_KIND: &str = "one of the model and the `evaluator` is for boxes, the other for classes";

/// Scores the splits of a run as its `evaluator` says.
#[derive(Clone)]
pub struct Scorer {
    classifies: bool,
}

/// The result of one evaluation.
#[derive(Clone)]
pub struct Scores {
    /// The figures over all classes, and then those of each class.
    pub metrics: Metrics,
    /// The figures by class, as text.
    pub table: String,
    /// For boxes, the score threshold with the best F1.
    pub threshold: Option<f32>,
    /// The predictions, as JSON.
    pub results: Vec<u8>,
    pub(crate) by_image: ImageScores,
}

/// How the predictions for each image met its labels.
#[derive(Clone)]
pub(crate) enum ImageScores {
    Boxes(Box<BoxScores>),
    /// The most likely class, and its score.
    Classes(Vec<Option<(usize, f32)>>),
}

/// What a classifier said about the image at `index`.
#[derive(Serialize, Deserialize)]
struct ClassRow {
    index: usize,
    guess: Option<Guess>,
    /// The class with the highest score, and that score.
    best: Option<(usize, f32)>,
}

impl Scorer {
    /// For boxes or for classes, as `spec` says.
    pub fn new(spec: EvaluatorSpec) -> Self {
        Self { classifies: spec == EvaluatorSpec::Accuracy }
    }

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
        predict: &mut dyn FnMut(&Batch) -> Result<Vec<Prediction>, BoxError>,
        evaluation: &Evaluation,
    ) -> Result<Option<Scores>, BoxError> {
        let dataset = loader.dataset();
        self.check(dataset)?;
        let (mut rows, mut class_rows) = (Vec::new(), Vec::new());
        for batch in loader.reader().epoch(0) {
            let batch = batch?.data;
            for (image, prediction) in batch.images.iter().zip(loader.predict(&batch, predict)?) {
                match (prediction, self.classifies) {
                    (Prediction::Objects(found), false) => {
                        rows.extend(
                            found.iter().filter_map(|one| result_row(dataset, image.id, one)),
                        );
                    }
                    (Prediction::Classes(scores), true) => {
                        class_rows.push(class_row(dataset, image.index, &scores));
                    }
                    _ => return Err(WRONG_KIND.into()),
                }
            }
        }
        // The stable sorts undo the sharding, so the files are the same on any number of ranks.
        let (mut rows, mut class_rows) = (evaluation.gather(rows)?, evaluation.gather(class_rows)?);
        rows.sort_by_key(|row| row.image_id);
        class_rows.sort_by_key(|row| row.index);
        if evaluation.collective.ranks().rank > 0 {
            return Ok(None);
        }
        Ok(Some(match self.classifies {
            true => Scores::of_classes(dataset, &class_rows)?,
            false => Scores::of_boxes(dataset, &rows)?,
        }))
    }

    /// The names of the figures that it will report on `dataset`.
    pub(crate) fn metric_names(&self, dataset: &Dataset) -> Option<Vec<String>> {
        if self.classifies {
            let labels = dataset.records().iter().filter_map(|record| record.class);
            let unanswered: Vec<_> = labels.map(|class| Guess::new(class, &[])).collect();
            let accuracy = Accuracy::new(dataset.categories(), &unanswered);
            return Some(metrics::of_classes(&accuracy).into_keys().collect());
        }
        Some(metrics::of_boxes(&BoxScores::new(dataset, &[]).ok()?).into_keys().collect())
    }
}

impl Scores {
    fn of_boxes(dataset: &Dataset, rows: &[ResultRow]) -> Result<Self, BoxError> {
        let scores = BoxScores::new(dataset, rows)?;
        Ok(Self {
            metrics: metrics::of_boxes(&scores),
            table: tables::boxes(&scores),
            threshold: scores.suggested.map(|point| point.threshold as f32),
            results: serde_json::to_vec(&named_rows(dataset, rows))?,
            by_image: ImageScores::Boxes(scores.into()),
        })
    }

    fn of_classes(dataset: &Dataset, rows: &[ClassRow]) -> Result<Self, BoxError> {
        let guesses: Vec<Guess> = rows.iter().filter_map(|row| row.guess).collect();
        let accuracy = Accuracy::new(dataset.categories(), &guesses);
        let mut answers = vec![None; dataset.len()];
        rows.iter().for_each(|row| answers[row.index] = row.best);
        Ok(Self {
            metrics: metrics::of_classes(&accuracy),
            table: tables::accuracy(&accuracy),
            threshold: None,
            results: serde_json::to_vec(&prediction_rows(dataset, rows))?,
            by_image: ImageScores::Classes(answers),
        })
    }
}

/// `None` for a spare output of the model, which stands for no class.
fn result_row(dataset: &Dataset, image_id: i64, found: &Detection) -> Option<ResultRow> {
    let category_id = dataset.categories().get(found.class)?.id;
    Some(ResultRow { image_id, category_id, bbox: found.bbox.to_xywh(), score: found.score.into() })
}

fn class_row(dataset: &Dataset, index: usize, scores: &[f32]) -> ClassRow {
    ClassRow {
        index,
        guess: dataset.records()[index].class.map(|class| Guess::new(class, scores)),
        best: most_likely(scores),
    }
}

fn prediction_rows(dataset: &Dataset, class_rows: &[ClassRow]) -> Vec<serde_json::Value> {
    let names = dataset.file_names();
    let to_json = |row: &ClassRow| {
        let (record, (class, score)) = (&dataset.records()[row.index], row.best?);
        let category = dataset.categories().get(class)?;
        Some(serde_json::json!({
            "image_id": record.id,
            "file_name": railkit_vision::dataset::path_as_text(&names[row.index]),
            "category_id": category.id,
            "category_name": category.name,
            "score": score,
        }))
    };
    class_rows.iter().filter_map(to_json).collect()
}

/// Where a run keeps its predictions. The test split has a file of its own beside validation's.
pub(crate) fn results_file(dataset: &Dataset, split: &str) -> &'static str {
    let [of_boxes, of_classes] = if split == "test" { TEST_RESULTS } else { RESULTS };
    if dataset.is_classification() { of_classes } else { of_boxes }
}
