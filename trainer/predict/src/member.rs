//! One model of an ensemble: its transforms, its batches and its place among the classes.

use std::sync::{Mutex, PoisonError};

use railkit_components::data::evaluation_transforms;
use railkit_components::inference_task;
use railkit_components::weights::WeightsFile;
use railkit_kernels::Device;
use railkit_models::{Runtime, VisionTask};
use railkit_registry::Registry;
use railkit_vision::{Batch, Detection, Image, Pipeline, Sample, Target};
use rayon::prelude::*;
use serde_json::Value;

use crate::error::Result;
use crate::prediction::{Prediction, predict_stacked};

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
        let threshold = weights.threshold().filter(|score| (0.0..=1.0).contains(score));
        Ok(Self {
            task: Mutex::new(task),
            pipeline: evaluation_transforms(registry, config)?,
            classes,
            threshold: threshold.unwrap_or(FALLBACK_THRESHOLD),
        })
    }

    /// What is in each image, under the ensemble's `class_count` classes.
    ///
    /// Each image is transformed alone, and only those that come out alike share a pass. So no result
    /// depends on the padding that other images would bring.
    pub fn predict(&self, images: &[Image], class_count: usize) -> Result<Vec<Prediction>> {
        let samples = match images {
            [image] => vec![self.transformed(image)?],
            _ => images.par_iter().map(|image| self.transformed(image)).collect::<Result<_>>()?,
        };
        let mut groups: Vec<(Vec<usize>, Vec<Sample>)> = Vec::new();
        for (index, sample) in samples.into_iter().enumerate() {
            match groups.iter_mut().find(|(_, group)| stack_alike(&group[0], &sample)) {
                Some((indices, group)) => {
                    indices.push(index);
                    group.push(sample);
                }
                None => groups.push((vec![index], vec![sample])),
            }
        }
        let mut predictions = Vec::with_capacity(images.len());
        for (indices, group) in groups {
            predictions.extend(indices.into_iter().zip(self.run(&Batch::stack(group))?));
        }
        predictions.sort_by_key(|&(index, _)| index);
        Ok(predictions.into_iter().map(|(_, own)| self.renumbered(own, class_count)).collect())
    }

    fn transformed(&self, image: &Image) -> Result<Sample> {
        let mut sample = Sample::new(image.clone(), 0, 0, Target::default());
        self.pipeline.transform(std::slice::from_mut(&mut sample), 0)?;
        Ok(sample)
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

/// Whether stacking the two leaves each one's values as they would be alone.
fn stack_alike(a: &Sample, b: &Sample) -> bool {
    (a.size(), a.normalization) == (b.size(), b.normalization)
}
