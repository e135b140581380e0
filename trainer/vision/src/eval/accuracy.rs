//! Classification accuracy.

use serde::{Deserialize, Serialize};

use crate::Category;

/// How a classifier did on one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guess {
    /// The true class.
    pub class: usize,
    /// The true class's place among the scores, from 0; `None` if it has no score.
    pub place: Option<usize>,
}

impl Guess {
    /// From a score for each class. Of equal scores, the lower class comes first.
    pub fn new(class: usize, scores: &[f32]) -> Self {
        let place = scores.get(class).filter(|own| !own.is_nan()).map(|&own| {
            let ahead =
                |&(other, &score): &(usize, &f32)| score > own || (score == own && other < class);
            scores.iter().enumerate().filter(ahead).count()
        });
        Self { class, place }
    }

    fn is_among(&self, first: usize) -> bool {
        self.place.is_some_and(|place| place < first)
    }
}

/// How often a classifier is right.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The share of images whose class has the highest score.
    pub top1: f64,
    /// The share of images whose class is among the five highest.
    pub top5: f64,
    /// The figures of each class, in the order of their indices.
    pub classes: Vec<ClassAccuracy>,
}

/// How often one class is recognised.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClassAccuracy {
    /// The class.
    pub category: Category,
    /// The number of its images.
    pub images: usize,
    /// The number of those in which it has the highest score.
    pub right: usize,
}

impl Accuracy {
    /// Sums the guesses up. With none, the shares are 0.
    pub fn new(categories: &[Category], guesses: &[Guess]) -> Self {
        let unseen =
            |category: &Category| ClassAccuracy { category: category.clone(), images: 0, right: 0 };
        let mut classes: Vec<_> = categories.iter().map(unseen).collect();
        for guess in guesses {
            if let Some(class) = classes.get_mut(guess.class) {
                class.images += 1;
                class.right += usize::from(guess.is_among(1));
            }
        }
        let share = |first| {
            guesses.iter().filter(|guess| guess.is_among(first)).count() as f64
                / guesses.len().max(1) as f64
        };
        Self { top1: share(1), top5: share(5), classes }
    }
}
