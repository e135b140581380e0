//! A classifier's images for the browser.

use railkit_vision::Dataset;
use serde::Serialize;

use super::suspects::{Suspect, Suspects, confident_from};
use super::worst::{self, Filter};
use super::{Browser, file_names, picture};
use crate::thresholds::Thresholds;

const PICTURE_SIDE: u32 = 256;

/// What was said of an image that has a label.
#[derive(Clone, Copy, Serialize)]
struct Answer {
    label: usize,
    predicted: usize,
    score: f32,
    suspect: bool,
}

impl Answer {
    fn is_right(&self) -> bool {
        self.label == self.predicted
    }
}

impl<'a> Browser<'a> {
    pub fn of_classes(dataset: &'a Dataset, most_likely: &[Option<(usize, f32)>]) -> Self {
        let (categories, names) = (dataset.categories(), file_names(dataset));
        let answer = |image: usize| {
            let (label, (predicted, score)) =
                dataset.records()[image].class.zip(most_likely[image])?;
            let is_real = predicted < categories.len() && score.is_finite();
            is_real.then_some((image, Answer { label, predicted, score, suspect: false }))
        };
        let mut answers: Vec<_> = (0..dataset.len()).filter_map(answer).collect();
        answers.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
        let right = answers.iter().filter(|(_, answer)| answer.is_right());
        let confident = confident_from(right.map(|(_, answer)| answer.score.into()).collect());

        let (mut by_image, mut worst, mut suspects) = (vec![None; dataset.len()], vec![], vec![]);
        for &(image, mut answer) in &answers {
            answer.suspect = !answer.is_right() && f64::from(answer.score) >= confident;
            by_image[image] = Some(answer);
            worst.extend((!answer.is_right()).then_some(image));
            suspects.extend(answer.suspect.then(|| Suspect {
                image,
                file_name: names[image].clone(),
                is_embedded: false,
                label: Some(&categories[answer.label].name),
                predicted: &categories[answer.predicted].name,
                score: answer.score.into(),
                bbox: None,
            }));
        }
        let suspects = Suspects::new(suspects);
        let filters =
            |image: usize| by_image[image].iter().map(|one| Filter::Class(one.label)).collect();
        let mut order = worst::order(dataset.len(), &worst, suspects.images(), filters);
        order.retain(|&image| by_image[image].is_some());
        let entries =
            picture::embed(dataset, &names, &order, |image| (by_image[image], PICTURE_SIDE));
        let range = Thresholds::around(answers.iter().map(|(_, one)| one.score.into()), 0.0);
        Self::new(dataset, &entries, Thresholds { first: range.low, ..range }, suspects)
    }
}
