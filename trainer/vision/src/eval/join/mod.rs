//! Joining results to the images and classes of labels.

mod misreadings;

use std::collections::{HashMap, HashSet};

use super::results_file::{ClassMention, Results};
use super::{BoxScores, ClassIds, ResultRow};
use crate::{Category, Dataset, Error, Result};

/// Results and labels, with the record that each of the results' images is.
struct Join<'a> {
    results: &'a Results,
    truth: &'a mut Dataset,
    records: &'a [Option<usize>],
}

impl Results {
    /// Scores the results. `records` has, for each of [`Self::images`], its index in `truth`, or
    /// `None` to leave it out.
    ///
    /// Classes are joined by name where the results have names, unless `ids` says how to join them
    /// by id. A named class that `truth` lacks is added to it, and scored as one without boxes.
    pub fn score(
        &self,
        truth: &mut Dataset,
        records: &[Option<usize>],
        ids: Option<ClassIds>,
    ) -> Result<BoxScores> {
        self.detections()?;
        let classes = self.join_classes(truth, records, ids)?;
        let join = Join { results: self, truth, records };
        let rows = join.rows(&classes, records);
        let mut scores = BoxScores::new(join.truth, &rows)?;
        join.refuse_misreadings(&classes, &rows, ap50(&scores), ids.is_none())?;
        scores.unknown_categories = self.rows.iter().filter(|r| classes[r.class].is_none()).count();
        Ok(scores)
    }

    /// The index in `truth` of each class that the results mention, or `None` to leave it out.
    pub(super) fn join_classes(
        &self,
        truth: &mut Dataset,
        records: &[Option<usize>],
        ids: Option<ClassIds>,
    ) -> Result<Vec<Option<usize>>> {
        let mut join = Join { results: self, truth, records };
        let classes = match ids {
            Some(ids) => ids.read(&self.classes, join.truth),
            None => join.classes_by_name()?,
        };
        let unknown = self.classes.iter().zip(&classes).filter(|(_, class)| class.is_none());
        if let Some((unknown, _)) = unknown.min_by_key(|(mention, _)| mention.id.is_some()) {
            let are_labels_ids =
                ids.map_or_else(|| join.fits_best(&classes), |ids| ids == ClassIds::Labels);
            if !are_labels_ids || unknown.id.is_none() {
                return Err(join.unknown_class(unknown));
            }
        }
        Ok(classes)
    }
}

fn ap50(scores: &BoxScores) -> f64 {
    scores.stats[1].1
}

impl Join<'_> {
    fn refusal(&self, cause: String) -> Error {
        Error::file(&self.results.path, cause)
    }

    fn rows(&self, classes: &[Option<usize>], records: &[Option<usize>]) -> Vec<ResultRow> {
        let rows = self.results.rows.iter().filter_map(|row| {
            let image_id = self.truth.records().get((*records.get(row.image)?)?)?.id;
            let category_id = self.truth.categories().get(classes[row.class]?)?.id;
            Some(ResultRow { image_id, category_id, bbox: row.bbox, score: row.score })
        });
        rows.collect()
    }

    fn ap50_of(&self, rows: &[ResultRow]) -> f64 {
        BoxScores::new(self.truth, rows).map_or(-1.0, |scores| ap50(&scores))
    }

    /// Each class by its name, or by its id if it has none. Names that the labels lack are added.
    fn classes_by_name(&mut self) -> Result<Vec<Option<usize>>> {
        let (mentions, known) = (&self.results.classes, self.truth.categories());
        let by_id = ClassIds::Labels.read(mentions, self.truth);
        let labels_have_names = known.iter().any(|class| class.name != class.id.to_string());
        let named = |(place, class): (usize, &ClassMention)| {
            Some((place, Category { id: 0, name: class.name.clone()? }))
        };
        let (places, named): (Vec<_>, Vec<_>) =
            mentions.iter().enumerate().filter_map(named).unzip();
        let by_name = Category::join(&named, known);
        let met: HashSet<usize> = by_name.iter().flatten().copied().collect();
        if named.is_empty() || (met.is_empty() && !labels_have_names) {
            return Ok(by_id);
        }

        let labelled: HashSet<usize> = (self.truth.records().iter())
            .flat_map(|record| record.annotations.iter().map(|one| one.class).chain(record.class))
            .collect();
        let (mut classes, mut all, mut added) = (by_id.clone(), known.to_vec(), HashMap::new());
        let mut free_id = known.iter().map(|class| class.id).max().unwrap_or(0);
        for ((place, Category { name, .. }), class) in places.into_iter().zip(named).zip(by_name) {
            // A class without results has this id, so the two may be one class under two names.
            let rival = by_id[place].filter(|c| labelled.contains(c) && !met.contains(c));
            if class.is_none() && (rival.is_some() || met.is_empty()) {
                let theirs = rival.map(|c| format!(", and gives its id to {:?}", known[c].name));
                return Err(self.refusal(format!(
                    "has results of the class {name:?}, but {} lacks that name{}; rename the class, \
                     or pass `--class-ids labels` to go by `category_id`",
                    self.truth.source().display(),
                    theirs.unwrap_or_default()
                )));
            }
            classes[place] = class.or_else(|| {
                Some(*added.entry(Category::key(&name)).or_insert_with(|| {
                    free_id = free_id.wrapping_add(1);
                    all.push(Category { id: free_id, name });
                    all.len() - 1
                }))
            });
        }
        if !added.is_empty() {
            self.truth.align_classes(&all);
        }
        Ok(classes)
    }

    /// Whether the results that `classes` knows score better than under any other reading of the
    /// ids. The rest are then of classes that were not labelled, which pycocotools leaves out too.
    fn fits_best(&self, classes: &[Option<usize>]) -> bool {
        let ap50 = |classes: &[Option<usize>]| self.ap50_of(&self.rows(classes, self.records));
        let others =
            ClassIds::ALL[1..].iter().map(|ids| ids.read(&self.results.classes, self.truth));
        let others = others.filter(|other| other != classes);
        ap50(classes) > others.map(|other| ap50(&other)).fold(0.0, f64::max)
    }

    /// The other reading of the ids that fits all of them and scores best, with its AP50.
    fn best_other_ids(&self) -> Option<(ClassIds, f64)> {
        let scored = |&ids: &ClassIds| {
            let classes = ids.read(&self.results.classes, self.truth);
            let fits = classes.iter().all(Option::is_some);
            fits.then(|| (ids, self.ap50_of(&self.rows(&classes, self.records))))
        };
        ClassIds::ALL[1..].iter().rev().filter_map(scored).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn unknown_class(&self, class: &ClassMention) -> Error {
        let Some(id) = class.id else {
            return self.refusal("has results without a `category_id`".to_owned());
        };
        let other = self.best_other_ids().map(|(ids, _)| {
            format!("If the results {}, pass `--class-ids {}`. ", ids.meaning(), ids.word())
        });
        self.refusal(format!(
            "has the `category_id` {id}, which is no class of {}. {}If such results are of classes \
             that were not labelled, `--class-ids labels` leaves them out",
            self.truth.source().display(),
            other.unwrap_or_default()
        ))
    }
}
