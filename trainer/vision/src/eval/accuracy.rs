//! A classifier's accuracy, over all images and class by class.

use serde::{Deserialize, Serialize};

use super::confusion::Confusion;
use crate::Category;

/// How a classifier did on one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Guess {
    /// The true class.
    pub class: usize,
    /// The true class's place among the scores, from 0; `None` if it has no score.
    pub place: Option<usize>,
    /// The class with the highest score, if any has a score.
    #[serde(default)]
    pub predicted: Option<usize>,
}

impl Guess {
    /// From a score for each class. Of equal scores, the lower class comes first.
    pub fn new(class: usize, scores: &[f32]) -> Self {
        let place = scores.get(class).filter(|own| !own.is_nan()).map(|&own| {
            let ahead =
                |&(other, &score): &(usize, &f32)| score > own || (score == own && other < class);
            scores.iter().enumerate().filter(ahead).count()
        });
        let scored = scores.iter().enumerate().filter(|(_, score)| !score.is_nan());
        let highest = scored.reduce(|best, next| if next.1 > best.1 { next } else { best });
        Self { class, place, predicted: highest.map(|(class, _)| class) }
    }

    /// From the most likely classes, best first.
    pub fn from_ranking(class: usize, ranking: &[usize]) -> Self {
        let place = ranking.iter().position(|&ranked| ranked == class);
        Self { class, place, predicted: ranking.first().copied() }
    }

    fn is_among(&self, first: usize) -> bool {
        self.place.is_some_and(|place| place < first)
    }
}

/// How often a classifier is right. The means over classes are those of scikit-learn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The share of images whose class has the highest score.
    pub top1: f64,
    /// The share of images whose class is among the five highest.
    pub top5: f64,
    /// The mean recall of the classes that have images, so a rare class counts like a common one.
    pub balanced: f64,
    /// The mean F1 of the classes that have images or were predicted.
    pub macro_f1: f64,
    /// The figures of each class, in the order of their indices.
    pub classes: Vec<ClassAccuracy>,
    /// What each class was taken for.
    pub confusion: Confusion,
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
    /// The number of images, of any class, in which it has the highest score.
    pub predicted: usize,
}

impl Accuracy {
    /// Sums the guesses up. With none, the shares are 0.
    pub fn new(categories: &[Category], guesses: &[Guess]) -> Self {
        let unseen = |category: &Category| ClassAccuracy {
            category: category.clone(),
            images: 0,
            right: 0,
            predicted: 0,
        };
        let mut classes: Vec<_> = categories.iter().map(unseen).collect();
        let mut confusion = Confusion::default();
        for guess in guesses.iter().filter(|guess| guess.class < categories.len()) {
            // A spare output of the model stands for no class.
            let predicted = guess.predicted.filter(|&class| class < categories.len());
            classes[guess.class].images += 1;
            classes[guess.class].right += usize::from(guess.is_among(1));
            predicted.into_iter().for_each(|class| classes[class].predicted += 1);
            confusion.add(Some(guess.class), predicted);
        }
        let share = |first| {
            guesses.iter().filter(|guess| guess.is_among(first)).count() as f64
                / guesses.len().max(1) as f64
        };
        let mean = |figure: fn(&ClassAccuracy) -> Option<f64>| {
            let figures: Vec<f64> = classes.iter().filter_map(figure).collect();
            figures.iter().fold(0.0, |sum, figure| sum + figure) / figures.len().max(1) as f64
        };
        let (balanced, macro_f1) = (mean(ClassAccuracy::recall), mean(ClassAccuracy::f1));
        Self { top1: share(1), top5: share(5), balanced, macro_f1, classes, confusion }
    }

    /// The figures over all classes with their names, `balanced_accuracy` first.
    pub fn stats(&self) -> [(&'static str, f64); 4] {
        [
            ("balanced_accuracy", self.balanced),
            ("accuracy", self.top1),
            ("macro_f1", self.macro_f1),
            ("top5", self.top5),
        ]
    }
}

impl ClassAccuracy {
    /// The share of its predictions that are right, if it was ever predicted.
    pub fn precision(&self) -> Option<f64> {
        share(self.right, self.predicted)
    }

    /// The share of its images that were recognised, if it has any.
    pub fn recall(&self) -> Option<f64> {
        share(self.right, self.images)
    }

    /// The harmonic mean of the two, if it has images or was predicted.
    pub fn f1(&self) -> Option<f64> {
        share(2 * self.right, self.images + self.predicted)
    }
}

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
