//! A classifier's precision and recall by class, and its confusions.

use railkit_vision::Dataset;
use railkit_vision::eval::{Accuracy, ClassAccuracy, Guess};

use crate::confusion::Matrix;
use crate::score::Score;

pub(crate) struct ClassSection<'a> {
    pub classes: Vec<ClassRow<'a>>,
    pub matrix: Matrix<'a>,
}

pub(crate) struct ClassRow<'a> {
    pub name: &'a str,
    pub images: usize,
    pub precision: Score,
    pub recall: Score,
    pub f1: Score,
    /// The most frequent wrong answer, and how often it was given.
    pub confusion: Option<(&'a str, usize)>,
}

impl<'a> ClassSection<'a> {
    /// An image without an answer counts as wrong, as it does in the overall accuracy.
    pub fn new(dataset: &'a Dataset, answers: &[Option<(usize, f32)>]) -> Self {
        let categories = dataset.categories();
        let guesses = dataset.records().iter().zip(answers).filter_map(|(record, answer)| {
            Some(Guess::from_ranking(record.class?, answer.map(|(class, _)| class).as_slice()))
        });
        let accuracy = Accuracy::new(categories, &Vec::from_iter(guesses));

        let mut taken_for: Vec<Option<(&str, usize)>> = vec![None; categories.len()];
        for (label, predicted, count) in accuracy.confusion.cells() {
            if let Some((label, predicted)) = label.zip(predicted).filter(|(a, b)| a != b)
                && taken_for[label].is_none_or(|(_, most)| count > most)
            {
                taken_for[label] = Some((&categories[predicted].name, count));
            }
        }
        let row = |(index, class): (usize, &ClassAccuracy)| {
            let [precision, recall, f1] = [class.precision(), class.recall(), class.f1()]
                .map(|share| share.map_or(Score::NONE, Score));
            let (name, images) = (&categories[index].name, class.images);
            ClassRow { name, images, precision, recall, f1, confusion: taken_for[index] }
        };
        let classes = accuracy.classes.iter().enumerate();
        Self {
            classes: classes.filter(|(_, c)| !c.category.is_placeholder()).map(row).collect(),
            matrix: Matrix::of_classes(categories, &accuracy.confusion),
        }
    }
}
