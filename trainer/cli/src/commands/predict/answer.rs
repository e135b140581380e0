//! What is wanted of a prediction, and its picture.

use anyhow::{Result, bail};
use railkit_vision::{Category, Detection, Image, draw};

use crate::predictor::{Filter, Prediction};

pub(super) enum Answer {
    Objects(Vec<Detection>),
    /// With their probabilities, the most likely first; none if that one is below the threshold.
    Classes(Vec<(usize, f32)>),
}

impl Answer {
    pub fn new(prediction: Prediction, filter: &Filter) -> Result<Self> {
        Ok(match prediction {
            Prediction::Objects(found) => Self::Objects(filter.objects(found)),
            Prediction::Classes(scores) => Self::Classes(filter.top_classes(&scores)),
            _ => bail!("the model predicts neither boxes nor classes"),
        })
    }

    pub fn objects(&self) -> &[Detection] {
        match self {
            Self::Objects(found) => found,
            Self::Classes(_) => &[],
        }
    }

    /// A classifier's answer.
    pub fn best_class(&self) -> Option<(usize, f32)> {
        match self {
            Self::Objects(_) => None,
            Self::Classes(ranked) => ranked.first().copied(),
        }
    }

    pub fn draw(&self, mut image: Image, categories: &[Category]) -> Image {
        draw::detections(&mut image, self.objects(), categories);
        if let Some((class, score)) = self.best_class() {
            draw::caption(&mut image, &format!("{} {score:.2}", categories[class].name));
        }
        image
    }
}
