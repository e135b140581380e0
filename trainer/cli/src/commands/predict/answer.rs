//! What is left of a prediction at the threshold, and its picture.

use railkit_vision::{Category, Detection, Image, draw};

use crate::predictor::{Prediction, most_likely};

pub(super) enum Answer {
    Objects(Vec<Detection>),
    Class(Option<(usize, f32)>),
}

impl Answer {
    pub fn new(prediction: Prediction, threshold: f32) -> anyhow::Result<Self> {
        Ok(match prediction {
            Prediction::Objects(mut found) => {
                found.retain(|one| one.score >= threshold);
                Self::Objects(found)
            }
            Prediction::Classes(scores) => {
                Self::Class(most_likely(&scores).filter(|&(_, score)| score >= threshold))
            }
            _ => anyhow::bail!("the model predicts neither boxes nor classes"),
        })
    }

    pub fn draw(&self, mut image: Image, categories: &[Category]) -> Image {
        match self {
            Self::Objects(found) => draw::detections(&mut image, found, categories),
            Self::Class(Some((class, score))) => {
                draw::caption(&mut image, &format!("{} {score:.2}", categories[*class].name))
            }
            Self::Class(None) => {}
        }
        image
    }
}
