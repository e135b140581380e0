//! Trained models, ready to predict.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use railkit_components::weights::SavedModel;
use railkit_kernels::Device;
use railkit_registry::Registry;
use railkit_vision::{Category, Detection, Image};

use crate::error::{Error, Result};
use crate::fusion;
use crate::member::Member;
use crate::prediction::{Prediction, most_likely};
use crate::selection::Selection;
use crate::tiling::{Tiles, Tiling};

const DEFAULT_BATCH_SIZE: usize = 8;

/// One model or an ensemble, in evaluation mode, each with the transforms that it was evaluated with.
///
/// Threads share one by reference. They prepare their images side by side, and take turns at each
/// network, which runs on all of its device's threads.
pub struct Predictor {
    members: Vec<Member>,
    categories: Vec<Category>,
    batch_size: usize,
    /// What the first model knows of its training pictures.
    own_tiling: Option<Tiling>,
    tiles: Tiles,
    is_detector: bool,
}

impl Predictor {
    /// Loads a weights file, a run's best model, or the best model of each fold, onto all CPU cores.
    /// With the feature `hub`, `source` may also be a URL or a name on the Hugging Face hub.
    pub fn load(source: impl AsRef<Path>) -> Result<Self> {
        let files = Selection::default().files(source)?;
        Self::new(&railkit_components::builtin()?, &files, &Device::cpu(0)?)
    }

    /// Rebuilds the model of each file through `registry`. All must have the same classes, in any order.
    pub fn new(registry: &Registry, files: &[PathBuf], device: &Device) -> Result<Self> {
        let models = files.iter().map(SavedModel::open).collect::<Result<Vec<_>, _>>()?;
        Self::from_models(registry, &models, device)
    }

    /// As [`Self::new`], for models whose config or classes the caller has given or changed.
    pub fn from_models(
        registry: &Registry,
        models: &[SavedModel],
        device: &Device,
    ) -> Result<Self> {
        let first = models.first().ok_or(Error::NoModels)?;
        let categories = first.categories.clone().unwrap_or_default();
        let member = |model: &SavedModel| {
            let path = model.weights.path.clone();
            let Some((config, own)) = model.config.as_ref().zip(model.categories.as_ref()) else {
                return Err(Error::NoConfig { path });
            };
            let classes = same_classes(own, &categories).map_err(|class| {
                let (first, other) = (first.weights.path.clone(), path.clone());
                Error::DifferentClasses { first, other, class }
            })?;
            Member::new(registry, &model.weights, config, device, classes)
                .map_err(|cause| Error::Rebuild { path, source: cause.into() })
        };
        let members: Vec<_> = models.iter().map(member).collect::<Result<_>>()?;
        Ok(Self {
            is_detector: members[0].is_detector()?,
            members,
            categories,
            batch_size: DEFAULT_BATCH_SIZE,
            own_tiling: Tiling::of_weights(&first.weights),
            tiles: Tiles::Auto,
        })
    }

    /// Says whether a detector cuts large pictures into tiles. By default it does so with those that
    /// are more than twice as long as any that it was trained on.
    #[must_use]
    pub fn with_tiles(self, tiles: Tiles) -> Self {
        Self { tiles, ..self }
    }

    /// How pictures are cut into tiles, if any are.
    pub fn tiling(&self) -> Option<Tiling> {
        match self.tiles {
            _ if !self.is_detector => None,
            Tiles::Auto => self.own_tiling,
            Tiles::Off => None,
            Tiles::Side(side) => Some(Tiling::squares(side, self.own_tiling)),
        }
    }

    /// Whether it finds boxes, rather than giving a class to the whole image.
    pub fn is_detector(&self) -> bool {
        self.is_detector
    }

    /// Sets the most images in one pass of a network, which bounds the memory. The default is 8.
    #[must_use]
    pub fn with_batch_size(self, images: NonZeroUsize) -> Self {
        Self { batch_size: images.get(), ..self }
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

    /// Runs every model. An ensemble's boxes are fused and its probabilities averaged. The most
    /// confident box comes first.
    pub fn predict(&self, image: &Image) -> Result<Prediction> {
        self.predict_batch(std::slice::from_ref(image))?.pop().ok_or(Error::UnknownOutput)
    }

    /// [`Self::predict`] for any number of images of any sizes. Images that the transforms bring to
    /// one size share a pass; none is padded for another's sake.
    pub fn predict_batch(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        let tiling = |image: &Image| self.tiling().filter(|it| it.applies_to(image.size()));
        let small = Vec::from_iter(images.iter().filter(|image| tiling(image).is_none()).cloned());
        let mut of_small = self.predict_whole(&small)?.into_iter();
        let detect = |tiles: &[Image]| -> Result<Vec<_>> {
            self.predict_whole(tiles)?.into_iter().map(Prediction::into_objects).collect()
        };
        let predict = |image: &Image| match tiling(image) {
            Some(tiling) => tiling.detect(image, self.batch_size, detect).map(Prediction::Objects),
            None => of_small.next().ok_or(Error::UnknownOutput),
        };
        images.iter().map(predict).collect()
    }

    fn predict_whole(&self, images: &[Image]) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::with_capacity(images.len());
        for batch in images.chunks(self.batch_size) {
            let mut by_image = vec![Vec::new(); batch.len()];
            for member in &self.members {
                let own = member.predict(batch, self.categories.len())?;
                by_image.iter_mut().zip(own).for_each(|(all, one)| all.push(one));
            }
            for by_member in by_image {
                predictions.push(fused(by_member)?);
            }
        }
        Ok(predictions)
    }

    /// A detector's objects that reach the score `threshold`, the most confident first.
    pub fn detect(&self, image: &Image, threshold: f32) -> Result<Vec<Detection>> {
        objects(self.predict(image)?, threshold)
    }

    /// [`Self::detect`] for each image, [in batches](Self::predict_batch).
    pub fn detect_batch(&self, images: &[Image], threshold: f32) -> Result<Vec<Vec<Detection>>> {
        self.predict_batch(images)?.into_iter().map(|one| objects(one, threshold)).collect()
    }

    /// A classifier's most likely class, and its probability.
    pub fn classify(&self, image: &Image) -> Result<(&Category, f32)> {
        self.best_class(self.predict(image)?)
    }

    /// [`Self::classify`] for each image, [in batches](Self::predict_batch).
    pub fn classify_batch(&self, images: &[Image]) -> Result<Vec<(&Category, f32)>> {
        self.predict_batch(images)?.into_iter().map(|one| self.best_class(one)).collect()
    }

    fn best_class(&self, prediction: Prediction) -> Result<(&Category, f32)> {
        let Prediction::Classes(scores) = prediction else { return Err(Error::NotAClassifier) };
        let (class, score) = most_likely(&scores).ok_or(Error::NotFinite)?;
        Ok((&self.categories[class], score))
    }
}

impl fmt::Debug for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Predictor({} models, {} classes)", self.members.len(), self.categories.len())
    }
}

fn objects(prediction: Prediction, threshold: f32) -> Result<Vec<Detection>> {
    let mut found = prediction.into_objects()?;
    found.retain(|one| one.score >= threshold);
    Ok(found)
}

fn fused(by_member: Vec<Prediction>) -> Result<Prediction> {
    let (mut objects, mut classes) = (Vec::new(), Vec::new());
    for prediction in by_member {
        match prediction {
            Prediction::Objects(found) => objects.push(found),
            Prediction::Classes(scores) => classes.push(scores),
        }
    }
    match (objects.is_empty(), classes.is_empty()) {
        (_, true) => Ok(Prediction::Objects(fusion::boxes(objects))),
        (true, false) => Ok(Prediction::Classes(fusion::mean(&classes))),
        (false, false) => Err(Error::MixedEnsemble),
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
