//! Scoring a classifier's results file.

use super::boxes::falling;
use super::{Accuracy, ClassIds, Guess, Results};
use crate::{Dataset, Error, Result};

/// What a classifier's results say of a data set's images.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answers {
    /// How often they are right. `top5` is -1 unless the results rank five classes, or all of them.
    pub accuracy: Accuracy,
    /// For each record, the index of its most likely class and that class's score.
    pub most_likely: Vec<Option<(usize, f32)>>,
    /// The number of labelled images without a result of a known class. They count as wrong.
    pub unanswered: usize,
}

impl Results {
    /// As [`Self::score`], for rows without a `bbox` and labels of whole images. An image's classes
    /// may come as several rows, or as the `top_k` of one.
    pub fn score_classes(
        &self,
        truth: &mut Dataset,
        records: &[Option<usize>],
        ids: Option<ClassIds>,
    ) -> Result<Answers> {
        if !self.rows.is_empty() {
            let source = truth.source().display();
            let cause = format!("has boxes, but {source} has the classes of whole images");
            return Err(Error::file(&self.path, cause));
        }
        let classes = self.join_classes(truth, records, ids)?;
        let mut rankings = vec![Vec::new(); truth.len()];
        for answer in &self.answers {
            let record = records.get(answer.image).copied().flatten();
            if let Some(ranking) = record.and_then(|record| rankings.get_mut(record)) {
                ranking.extend(classes[answer.class].map(|class| (class, answer.score)));
            }
        }

        let (mut guesses, mut most_likely) = (Vec::new(), Vec::new());
        let mut ranks_five = true;
        for (record, mut ranking) in truth.records().iter().zip(rankings) {
            // The sort is stable, so a row's own class stays ahead of one with the same score.
            ranking.sort_by(|a, b| falling(a.1, b.1));
            most_likely.push(ranking.first().map(|&(class, score)| (class, score as f32)));
            let mut five = Vec::new();
            for (class, _) in ranking {
                if five.len() < 5 && !five.contains(&class) {
                    five.push(class);
                }
            }
            ranks_five &= five.is_empty() || five.len() == truth.categories().len().min(5);
            guesses.extend(record.class.map(|class| Guess::from_ranking(class, &five)));
        }
        let mut accuracy = Accuracy::new(truth.categories(), &guesses);
        if !ranks_five {
            accuracy.top5 = -1.0;
        }
        let unanswered = guesses.iter().filter(|guess| guess.predicted.is_none()).count();
        Ok(Answers { accuracy, most_likely, unanswered })
    }
}
