//! Scoring one split for the trainer, and keeping the results that belong to the best weights.

use std::cell::RefCell;

use railkit_components::weights::THRESHOLD;
use railkit_predict::predict_stacked;
use railkit_trainer::{BoxError, Evaluation, Evaluator, Metadata, Metrics, SingleProcess};

use super::profile::Profiled;
use crate::data::{Loader, Scorer, Scores, results_file};

pub struct SplitEvaluator<'a> {
    pub scorer: Scorer,
    pub loader: &'a Loader,
    /// Whether rank 0 evaluates alone.
    pub is_unshared: bool,
    /// A hash of the settings that the scores depend on.
    pub settings_hash: String,
    /// On rank 0 only.
    pub latest: Option<Scores>,
    /// Gets the scores of the weights that are kept.
    pub kept: &'a RefCell<Option<Scores>>,
}

impl Evaluator<Profiled> for SplitEvaluator<'_> {
    fn evaluate(&mut self, task: &mut Profiled, at: &Evaluation<'_>) -> Result<Metrics, BoxError> {
        let task = task.for_evaluation();
        let (alone, mut at) = (SingleProcess::default(), *at);
        if self.is_unshared {
            if at.collective.ranks().rank > 0 {
                return Ok(Metrics::new());
            }
            at.collective = &alone;
        }
        self.latest = self.scorer.evaluate(
            self.loader,
            &mut |batch| Ok(predict_stacked(task, batch)?),
            &at,
        )?;
        Ok(self.latest.as_ref().map(|scores| scores.metrics.clone()).unwrap_or_default())
    }

    fn metric_names(&self) -> Option<Vec<String>> {
        self.scorer.metric_names(self.loader.dataset())
    }

    fn fingerprint(&self) -> String {
        format!("{:016x} {}", self.loader.dataset().fingerprint(), self.settings_hash)
    }

    fn metadata(&self) -> Metadata {
        let threshold = self.latest.as_ref().and_then(|scores| scores.threshold);
        threshold.map(|score| (THRESHOLD.to_owned(), score.to_string())).into_iter().collect()
    }

    fn keep(&mut self, at: &Evaluation<'_>) -> Result<(), BoxError> {
        let Some((scores, folder)) = self.latest.as_ref().zip(at.folder) else { return Ok(()) };
        self.kept.replace(Some(scores.clone()));
        let file = folder.join(results_file(self.loader.dataset(), at.split));
        Ok(railkit_checkpoint::write_atomically(file, &scores.results)?)
    }
}
