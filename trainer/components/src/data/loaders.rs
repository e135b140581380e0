//! What a loader block describes.

use railkit_registry::{Arguments, Registry};
use railkit_sampler::{BoxError, Fields, OnUnreadable, Settings, parse_memsize};
use railkit_vision::dataset::{Depth, Exif, OnBadFile};
use railkit_vision::transform::{Extent, RandomWindow};
use railkit_vision::{Loading, Pipeline};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::datasets::DatasetSpec;
use super::transforms::{Condition, Conditional, TransformList};
use crate::scope::scope;

/// What a loader block builds. It has read nothing yet.
#[derive(Clone)]
pub struct LoaderSpec {
    /// The images.
    pub dataset: DatasetSpec,
    /// Run after the data set's own transforms.
    pub(super) transforms: TransformList,
    pub(super) batch_transforms: TransformList,
    /// As for training on one rank; the loader adapts them to its use.
    pub settings: Settings,
    /// Whether images with rare classes are drawn more often.
    pub class_aware: bool,
    /// How much more often they are drawn otherwise, from 0 to 1.
    pub class_balance: f64,
    /// The side of the window that training cuts out of each image.
    pub tile_size: Option<u32>,
    /// The named arrays of a PaddleDetection reader's `inputs_def`.
    pub fields: Option<Fields>,
    /// How image files are checked.
    pub files: Files,
    /// How they are decoded and cached.
    pub loading: Loading,
    pub(super) has_default_workers: bool,
}

/// How a loader treats image files.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Files {
    /// The memory for decoded images, in bytes or as `512M` or `4G`; 0 turns the cache off.
    cache: Bytes,
    /// What an unusable image or label file does.
    pub on_bad_file: OnBadFile,
    /// How much of every image is read before the first step.
    pub verify: Depth,
    /// Whether the labels were drawn on images turned by their EXIF tags.
    pub exif: Exif,
    /// Larger images are refused.
    pub max_pixels: usize,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            cache: Bytes::Text("1G".into()),
            on_bad_file: OnBadFile::Stop,
            verify: Depth::Headers,
            exif: Exif::Auto,
            max_pixels: railkit_vision::MAX_PIXELS,
        }
    }
}

impl Files {
    /// Meets the wishes of one more loader of the same images.
    pub fn join(&mut self, other: &Self) {
        let usual = Self::default();
        if other.on_bad_file == OnBadFile::Skip {
            self.on_bad_file = OnBadFile::Skip;
        }
        if other.verify != usual.verify {
            self.verify = other.verify;
        }
        if other.exif != usual.exif {
            self.exif = other.exif;
        }
        self.max_pixels = self.max_pixels.max(other.max_pixels);
    }
}

/// A number of bytes, perhaps with a unit.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Bytes {
    Number(u64),
    Text(String),
}

impl Bytes {
    pub(super) fn count(&self) -> Result<u64, railkit_sampler::Error> {
        match self {
            Self::Number(bytes) => Ok(*bytes),
            Self::Text(text) => parse_memsize(text),
        }
    }
}

impl LoaderSpec {
    pub(super) fn new(
        dataset: DatasetSpec,
        mut settings: Settings,
        files: Files,
    ) -> Result<Self, BoxError> {
        let mut loading = Loading::default();
        loading.cache_bytes =
            files.cache.count().map_err(|e| format!("`cache`: {e}"))?.try_into()?;
        loading.max_pixels = files.max_pixels;
        if files.on_bad_file == OnBadFile::Skip {
            settings.on_unreadable = OnUnreadable::Skip;
        }
        let (transforms, batch_transforms) = (TransformList::new(), TransformList::new());
        Ok(Self {
            dataset,
            transforms,
            batch_transforms,
            settings,
            class_aware: false,
            class_balance: 0.0,
            tile_size: None,
            fields: None,
            files,
            loading,
            has_default_workers: false,
        })
    }

    /// Gives the loader a worker for each of `cores`, from 2 to 32, unless its block says how many
    /// it has. The batches stay the same.
    pub fn use_cores(&mut self, cores: usize) {
        const MOST_WORKERS: usize = 32;
        const MEMORY_AHEAD: u64 = 2 << 30;
        if self.has_default_workers {
            let workers = cores.clamp(self.settings.workers, MOST_WORKERS);
            self.settings.workers = workers;
            self.settings.bufsize.get_or_insert(workers + 2);
            self.settings.memsize.get_or_insert(MEMORY_AHEAD);
        }
    }

    /// The transforms, for pictures from elsewhere. Of mixed data sets, the first one's are taken.
    pub fn pipeline(&self) -> Pipeline {
        let own = self.dataset.parts.iter().take(1).flat_map(|part| &part.transforms);
        let mut pipeline = self.tile_cutter();
        pipeline.transforms.extend(own.chain(&self.transforms).cloned());
        pipeline.batch_transforms.clone_from(&self.batch_transforms);
        pipeline
    }

    fn tile_cutter(&self) -> Pipeline {
        let window = |side| RandomWindow::new(Extent::Side(side));
        self.tile_size.map(window).into_iter().fold(Pipeline::default(), Pipeline::then)
    }

    /// The transforms for the loader's own data sets, which have these numbers of images and are
    /// numbered one after another. Each image gets those of its data set.
    pub fn pipeline_of_parts(&self, lengths: &[usize]) -> Pipeline {
        let mut pipeline = self.pipeline();
        if lengths.len() > 1 {
            pipeline.transforms = self.tile_cutter().transforms;
            let mut start = 0;
            for (part, length) in self.dataset.parts.iter().zip(lengths) {
                for inner in part.transforms.iter().cloned() {
                    pipeline = pipeline.then(Conditional {
                        inner,
                        when: Condition::Samples(start..start + length),
                    });
                }
                start += length;
            }
            pipeline.transforms.extend(self.transforms.iter().cloned());
        }
        pipeline
    }
}

/// The transforms that the run with this config was evaluated with.
pub fn evaluation_transforms(registry: &Registry, config: &Value) -> crate::Result<Pipeline> {
    let scope = scope(registry, config)?;
    let loader = ["val_dataloader", "test_dataloader"].into_iter().find(|key| scope.has(key));
    let loader = loader.ok_or(crate::Error::NoTransforms)?;
    Ok(scope.build::<LoaderSpec>(loader, &Arguments::new())?.pipeline())
}
