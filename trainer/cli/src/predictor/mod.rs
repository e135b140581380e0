//! Trained models, ready to predict.
//!
//! ```no_run
//! use railkit::predictor::{Image, Predictor};
//!
//! let mut predictor = Predictor::load("runs/cells")?;
//! let threshold = predictor.threshold();
//! for found in predictor.detect(&Image::open("smear.jpg")?, threshold)? {
//!     println!("{} {:.2} {:?}", predictor.categories()[found.class].name, found.score, found.bbox);
//! }
//! # anyhow::Ok(())
//! ```

mod fusion;
mod selection;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use railkit_checkpoint::Mode;
pub use railkit_kernels::Device;
use railkit_models::{Runtime, VisionTask};
use railkit_registry::{Arguments, Registry};
pub use railkit_vision::{BBox, Category, Detection, Image};
use railkit_vision::{Pipeline, Predictions};

pub use self::selection::Selection;
use crate::console::shown;
use crate::data::LoaderSpec;
use crate::weights::WeightsFile;

/// For weights that carry no threshold of their own.
const FALLBACK_THRESHOLD: f32 = 0.3;

/// One model or an ensemble, in evaluation mode, each with the transforms that it was evaluated with.
pub struct Predictor {
    members: Vec<Member>,
    categories: Vec<Category>,
}

/// What is in an image.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prediction {
    /// A detector's objects in the image's own pixels, the most confident first.
    Objects(Vec<Detection>),
    /// A classifier's probability for each of the [categories](Predictor::categories).
    Classes(Vec<f32>),
}

struct Member {
    task: VisionTask,
    pipeline: Pipeline,
    /// The ensemble's index for each of this model's classes.
    classes: Vec<usize>,
    threshold: f32,
}

impl Predictor {
    /// Loads a weights file, a run's best model, or the best model of each fold, onto all CPU cores.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        Self::new(
            &crate::components::builtin()?,
            &Selection::default().files(source)?,
            &Device::cpu(0)?,
        )
    }

    /// Rebuilds the model of each file through `registry`. All must have the same classes, in any order.
    pub fn new(registry: &Registry, files: &[PathBuf], device: &Device) -> Result<Self> {
        Self::covering(registry, files, device, 0)
    }

    /// As [`Self::new`], with each model's cap raised to `detections` an image if it is lower.
    pub(crate) fn covering(
        registry: &Registry,
        files: &[PathBuf],
        device: &Device,
        detections: usize,
    ) -> Result<Self> {
        let (mut members, mut first) = (Vec::new(), None);
        for path in files {
            let file = WeightsFile::open(&path.to_string_lossy())?;
            let path = shown(path);
            let Some((config, categories)) = file.config().zip(file.categories()) else {
                bail!(
                    "{path} does not say which model it is for: only the weights that `railkit train` writes do. \
                     Fine-tune from it with `railkit train -c RECIPE -t {path}`, or look into it with `railkit ckpt inspect`"
                );
            };
            let (first_path, known) =
                first.get_or_insert_with(|| (path.clone(), categories.clone()));
            let classes = same_classes(&categories, known).map_err(|name| {
                anyhow!("{first_path} and {path} have different classes, so they make no ensemble: only one has {name:?}")
            })?;
            let mut config = crate::recipe::from_value(&config, &path)?;
            crate::recipe::raise_cap(&mut config, detections)?;
            let member = Member::new(registry, &file, &config.to_value(), device, classes);
            members.push(member.with_context(|| format!("cannot rebuild the model of {path}"))?);
        }
        Ok(Self {
            members,
            categories: first.context("a predictor needs at least one weights file")?.1,
        })
    }

    /// The classes, in the order of their indices.
    pub fn categories(&self) -> &[Category] {
        &self.categories
    }

    /// The score threshold for boxes that had the best F1 on the run's validation images, or 0.3
    /// if the weights do not say. An ensemble has its members' mean, as its scores are.
    pub fn threshold(&self) -> f32 {
        let sum: f64 = self.members.iter().map(|member| f64::from(member.threshold)).sum();
        (sum / self.members.len() as f64) as f32
    }

    /// Runs every model. An ensemble's boxes are fused and its probabilities averaged.
    pub fn predict(&mut self, image: &Image) -> Result<Prediction> {
        let (mut objects, mut classes) = (Vec::new(), Vec::new());
        for member in &mut self.members {
            match member.predict(image, self.categories.len())? {
                Prediction::Objects(found) => objects.push(found),
                Prediction::Classes(scores) => classes.push(scores),
            }
        }
        ensure!(
            objects.is_empty() || classes.is_empty(),
            "detectors and classifiers make no ensemble"
        );
        Ok(if classes.is_empty() {
            Prediction::Objects(fusion::boxes(objects))
        } else {
            Prediction::Classes(fusion::mean(&classes))
        })
    }

    /// A detector's objects that reach the score `threshold`, the most confident first.
    pub fn detect(&mut self, image: &Image, threshold: f32) -> Result<Vec<Detection>> {
        let Prediction::Objects(mut found) = self.predict(image)? else {
            bail!("the model is a classifier, and finds no boxes")
        };
        found.retain(|one| one.score >= threshold);
        Ok(found)
    }

    /// A classifier's most likely class, and its probability.
    pub fn classify(&mut self, image: &Image) -> Result<(&Category, f32)> {
        let Prediction::Classes(scores) = self.predict(image)? else {
            bail!("the model is a detector, and gives no class to a whole image")
        };
        let (class, score) = most_likely(&scores).context("the model's scores are not finite")?;
        Ok((&self.categories[class], score))
    }
}

/// The index in `known` of each of `own`, or the name of a class that only one of them has.
fn same_classes(own: &[Category], known: &[Category]) -> Result<Vec<usize>, String> {
    let places = |from: &[Category], to: &[Category]| -> Result<Vec<usize>, String> {
        let joined = Category::join(from, to).into_iter().zip(from);
        joined.map(|(place, class)| place.ok_or_else(|| class.name.clone())).collect()
    };
    places(known, own)?;
    places(own, known)
}

/// The transforms that the run with this config was evaluated with.
pub(crate) fn transforms(registry: &Registry, config: &serde_json::Value) -> Result<Pipeline> {
    let scope = crate::recipe::scope(registry, config)?;
    let loader = ["val_dataloader", "test_dataloader"].into_iter().find(|key| scope.has(key));
    let loader =
        loader.context("its config has no `val_dataloader` to take the transforms from")?;
    Ok(scope.build::<LoaderSpec>(loader, &Arguments::new())?.pipeline())
}

impl Member {
    fn new(
        registry: &Registry,
        file: &WeightsFile,
        config: &serde_json::Value,
        device: &Device,
        classes: Vec<usize>,
    ) -> Result<Self> {
        let mut task = crate::components::task(registry, config, &Runtime::new(device.clone()))?;
        file.load(&mut task, None)?;
        let threshold = file.threshold().filter(|score| (0.0..=1.0).contains(score));
        let threshold = threshold.unwrap_or(FALLBACK_THRESHOLD);
        Ok(Self { task, pipeline: transforms(registry, config)?, classes, threshold })
    }

    /// One image at a time, so that no result depends on the padding that other images would bring.
    fn predict(&mut self, image: &Image, classes: usize) -> Result<Prediction> {
        let batch = self.pipeline.apply_to([image.clone()])?;
        Ok(match self.task.predict(&batch)? {
            // A model may have more outputs than its data had classes.
            Predictions::Classes(scores) => {
                let mut joined = vec![0.0; classes];
                for (score, &class) in scores.into_iter().flatten().zip(&self.classes) {
                    joined[class] += score;
                }
                Prediction::Classes(joined)
            }
            Predictions::Detections(found) => {
                let is_real = |one: &Detection| {
                    one.class < self.classes.len()
                        && one.score.is_finite()
                        && one.bbox.width().is_finite()
                };
                let found = found.into_iter().flatten().filter(is_real);
                let found = found.map(|one| {
                    Detection::new(
                        batch.images[0].to_original(one.bbox),
                        self.classes[one.class],
                        one.score,
                    )
                });
                Prediction::Objects(found.filter(|one| one.bbox.area() > 0.0).collect())
            }
            _ => anyhow::bail!("the model predicts neither boxes nor classes"),
        })
    }
}

/// Of equal scores, the lower class.
pub(crate) fn most_likely(scores: &[f32]) -> Option<(usize, f32)> {
    scores
        .iter()
        .copied()
        .enumerate()
        .filter(|(_, score)| score.is_finite())
        .rev()
        .max_by(|a, b| a.1.total_cmp(&b.1))
}
