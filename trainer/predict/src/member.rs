//! One model of an ensemble: its transforms, its batches and its place among the classes.

use std::sync::{Mutex, PoisonError};

use railkit_components::data::evaluation_transforms;
use railkit_components::inference_task;
use railkit_components::weights::WeightsFile;
use railkit_kernels::Device;
use railkit_models::{Runtime, VisionTask};
use railkit_registry::Registry;
use railkit_vision::{Batch, Detection, Image, Pipeline};
use serde_json::Value;

use crate::error::Result;
use crate::prediction::{Prediction, predict_stacked, predict_transformed};

/// For weights that carry no threshold of their own.
const FALLBACK_THRESHOLD: f32 = 0.3;

pub(crate) struct Member {
    /// A pass needs the network's working memory, so passes take turns.
    task: Mutex<VisionTask>,
    pipeline: Pipeline,
    /// The ensemble's index for each of this model's classes.
    classes: Vec<usize>,
    pub threshold: f32,
}

impl Member {
    pub fn new(
        registry: &Registry,
        weights: &WeightsFile,
        config: &Value,
        device: &Device,
        classes: Vec<usize>,
    ) -> railkit_components::Result<Self> {
        let mut task = inference_task(registry, config, &Runtime::new(device.clone()))?;
        weights.load(&mut task, None)?;
        Ok(Self {
            task: Mutex::new(task),
            pipeline: evaluation_transforms(registry, config)?,
            classes,
            threshold: weights.threshold().unwrap_or(FALLBACK_THRESHOLD),
        })
    }

    /// What is in each image, under the ensemble's `class_count` classes.
    pub fn predict(&self, images: &[Image], class_count: usize) -> Result<Vec<Prediction>> {
        let own = predict_transformed(&self.pipeline, images, |batch| self.run(batch))?;
        Ok(own.into_iter().map(|own| self.renumbered(own, class_count)).collect())
    }

    pub fn is_detector(&self) -> Result<bool> {
        Ok(self.task.lock().unwrap_or_else(PoisonError::into_inner).is_detector()?)
    }

    fn run(&self, batch: &Batch) -> Result<Vec<Prediction>> {
        // A pass keeps nothing of the one before, so a panic in that one has broken nothing.
        predict_stacked(&mut self.task.lock().unwrap_or_else(PoisonError::into_inner), batch)
    }

    /// A model may have more outputs than its data had classes. Those are left out.
    fn renumbered(&self, prediction: Prediction, class_count: usize) -> Prediction {
        match prediction {
            Prediction::Classes(scores) => {
                let mut joined = vec![0.0; class_count];
                for (score, &class) in scores.into_iter().zip(&self.classes) {
                    joined[class] += score;
                }
                Prediction::Classes(joined)
            }
            Prediction::Objects(found) => {
                let renumber = |one: Detection| {
                    Some(Detection::new(one.bbox, *self.classes.get(one.class)?, one.score))
                };
                Prediction::Objects(found.into_iter().filter_map(renumber).collect())
            }
        }
    }
}
