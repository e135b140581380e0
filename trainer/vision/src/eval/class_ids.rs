//! Joining results to the classes of labels, and refusing results that mean something else than
//! they seem to.

use std::collections::{HashMap, HashSet};

use super::results_file::{ClassMention, Results};
use super::{BoxScores, ResultRow};
use crate::dataset::{BoxFormat, ImageIndex, Lookup, are_shares};
use crate::{Category, Dataset, Error, Result};

/// Another reading of the results is the true one if its AP50 is at least this, and this many times
/// that of the plain reading. Fewer results than this prove nothing.
const MIN_AP50: f64 = 0.1;
const MIN_AP50_RATIO: f64 = 4.0;
const MIN_ROWS: usize = 5;

/// What a result's `category_id` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassIds {
    /// The labels' own id. Results of a class that they do not list are left out.
    Labels,
    /// The class's place in the labels' list, counted from 0.
    Index,
    /// One more than the labels' id.
    OneHigher,
    /// One less than the labels' id.
    OneLower,
}

impl ClassIds {
    const ALL: [Self; 4] = [Self::Labels, Self::Index, Self::OneHigher, Self::OneLower];

    fn word(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Index => "index",
            Self::OneHigher => "one-higher",
            Self::OneLower => "one-lower",
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Labels => "use the labels' own ids",
            Self::Index => "count the classes from 0",
            Self::OneHigher => "have ids one higher than the labels'",
            Self::OneLower => "have ids one lower than the labels'",
        }
    }

    /// The class index of each of `classes`.
    fn read(self, classes: &[ClassMention], truth: &Dataset) -> Vec<Option<usize>> {
        let listed = truth.categories().iter().zip(0..).chain(truth.merged_categories());
        let by_id: HashMap<i64, usize> = listed.map(|(one, class)| (one.id, class)).collect();
        let class = |id: i64| match self {
            Self::Labels => by_id.get(&id).copied(),
            Self::Index => id.try_into().ok().filter(|&class| class < truth.categories().len()),
            Self::OneHigher => by_id.get(&id.checked_sub(1)?).copied(),
            Self::OneLower => by_id.get(&id.checked_add(1)?).copied(),
        };
        classes.iter().map(|mention| class(mention.id?)).collect()
    }
}

impl std::str::FromStr for ClassIds {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|ids| ids.word() == word);
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::word).join(", ")))
    }
}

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
        if rows.len() >= MIN_ROWS && ap50(&scores) * MIN_AP50_RATIO < 1.0 {
            let bar = (ap50(&scores) * MIN_AP50_RATIO).max(MIN_AP50);
            join.refuse_misreadings(&classes, &rows, ids.is_none(), bar)?;
        }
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

    /// Refuses results that reach an AP50 of `bar` only when they are read in another way.
    fn refuse_misreadings(
        &self,
        classes: &[Option<usize>],
        rows: &[ResultRow],
        class_ids_are_open: bool,
        bar: f64,
    ) -> Result<()> {
        let refuse_above_bar = |ap50: f64, reading: &str, advice: &str| match ap50 >= bar {
            true => Err(self.refusal(format!(
                "the results fit the labels far better (AP50 {ap50:.2}) if they {reading}; {advice}"
            ))),
            false => Ok(()),
        };
        if class_ids_are_open
            && self.results.classes.iter().all(|class| class.name.is_none())
            && let Some((ids, ap50)) = self.best_other_ids()
        {
            let advice = format!(
                "pass `--class-ids {}`, or `--class-ids labels` to score each `category_id` as it is",
                ids.word()
            );
            refuse_above_bar(ap50, ids.meaning(), &advice)?;
        }

        let sizes: HashMap<_, _> = self.truth.records().iter().map(|r| (r.id, r.size)).collect();
        let in_shares = rows.iter().all(|row| are_shares(&row.bbox));
        for format in BoxFormat::ALL.into_iter().filter(|&f| in_shares || f != BoxFormat::Xywh) {
            let reread = |row: &ResultRow| {
                let size = sizes[&row.image_id].filter(|_| in_shares);
                let scale = size.map_or([1.0; 2], |size| [size.width, size.height].map(f64::from));
                let numbers = std::array::from_fn(|i| row.bbox[i] * scale[i % 2]);
                ResultRow { bbox: format.to_xywh(numbers), ..*row }
            };
            let ap50 = self.ap50_of(&rows.iter().map(reread).collect::<Vec<_>>());
            let unit = if in_shares { "shares of the image" } else { "pixels" };
            let reading = format!("give {} in {unit}", format.meaning());
            refuse_above_bar(
                ap50,
                &reading,
                "write `bbox` as [left, top, width, height] in pixels",
            )?;
        }

        if self.results.images.iter().all(|image| image.name.is_none()) {
            let index = ImageIndex::new(self.truth);
            let record = |id: Option<i64>| match index.by_stem(&id?.to_string()) {
                Lookup::Found { record, .. } => Some(record),
                _ => None,
            };
            let records: Vec<_> =
                self.results.images.iter().map(|image| record(image.id)).collect();
            let ap50 = self.ap50_of(&self.rows(classes, &records));
            let reading = "have the number in the file's name as `image_id`";
            refuse_above_bar(ap50, reading, "give each row its `file_name`")?;
        }
        Ok(())
    }
}
