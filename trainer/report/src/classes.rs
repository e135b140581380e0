//! A classifier's accuracy by class, and its answers beside the labels.

use std::collections::HashMap;

use railkit_vision::{Category, Dataset};

use crate::pictures::{Gallery, Picture, spread};
use crate::score::Score;

const THUMBNAILS: usize = 16;
const THUMBNAIL_SIDE: u32 = 160;

pub(crate) struct ClassSection<'a> {
    pub classes: Vec<ClassRow<'a>>,
    pub galleries: Vec<Gallery<Thumbnail<'a>>>,
}

pub(crate) struct ClassRow<'a> {
    pub name: &'a str,
    pub images: usize,
    pub accuracy: Score,
    /// The most frequent wrong answer, and how often it was given.
    pub confusion: Option<(&'a str, usize)>,
}

pub(crate) struct Thumbnail<'a> {
    pub picture: Picture,
    pub answer: Answer<'a>,
}

/// What was said of the image at `index`, which has a label.
#[derive(Clone, Copy)]
pub(crate) struct Answer<'a> {
    index: usize,
    pub label: &'a Category,
    pub predicted: &'a Category,
    pub score: f32,
}

impl Answer<'_> {
    pub fn is_right(&self) -> bool {
        self.label.id == self.predicted.id
    }
}

impl<'a> ClassSection<'a> {
    pub fn new(dataset: &'a Dataset, predictions: &[Option<(usize, f32)>]) -> Self {
        let categories = dataset.categories();
        let answer = |index: usize| {
            let (label, (class, score)) = dataset.records()[index].class.zip(predictions[index])?;
            Some(Answer {
                index,
                label: &categories[label],
                predicted: categories.get(class)?,
                score,
            })
        };
        let mut wrong: Vec<_> = (0..dataset.len()).filter_map(answer).collect();
        wrong.retain(|answer| !answer.is_right());
        wrong.sort_by(|a, b| b.score.total_cmp(&a.score));
        wrong.truncate(THUMBNAILS);
        let spread = spread(dataset.len(), THUMBNAILS).into_iter().filter_map(answer).collect();

        let thumbnail = |answer: Answer<'a>| {
            let picture = Picture::new(&dataset.records()[answer.index], THUMBNAIL_SIDE)?;
            Some(Thumbnail { picture, answer })
        };
        let gallery = |(title, answers): (_, Vec<_>)| Gallery {
            title,
            figures: answers.into_iter().filter_map(thumbnail).collect(),
        };
        let chosen =
            [("Predictions beside the labels", spread), ("The most confident mistakes", wrong)];
        Self { classes: rows(dataset, predictions), galleries: chosen.map(gallery).into() }
    }
}

/// An image without an answer counts as wrong, as it does in the overall accuracy.
fn rows<'a>(dataset: &'a Dataset, predictions: &[Option<(usize, f32)>]) -> Vec<ClassRow<'a>> {
    let categories = dataset.categories();
    // For each true class, how often each class was the answer.
    let mut confusions = vec![HashMap::<Option<usize>, usize>::new(); categories.len()];
    for (record, prediction) in dataset.records().iter().zip(predictions) {
        if let Some(label) = record.class {
            *confusions[label].entry(prediction.map(|(class, _)| class)).or_default() += 1;
        }
    }
    let row = |(label, mut answers): (usize, HashMap<Option<usize>, usize>)| {
        let images: usize = answers.values().sum();
        let right = answers.remove(&Some(label)).unwrap_or(0);
        let wrong = answers.into_iter().filter_map(|(class, n)| Some((categories.get(class?)?, n)));
        let confusion = wrong.max_by_key(|&(category, count)| (count, category.id));
        ClassRow {
            name: &categories[label].name,
            images,
            accuracy: Score(right as f64 / images as f64),
            confusion: confusion.map(|(category, count)| (category.name.as_str(), count)),
        }
    };
    confusions.into_iter().enumerate().map(row).collect()
}
