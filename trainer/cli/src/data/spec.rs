//! What a loader block describes, and RT-DETR's way to write one.

use railkit_registry::{Context, Error, Inject, Registry};
use railkit_sampler::{
    BatchSize, BoxError, Fields, OnUnreadable, Order, Settings, Tail, parse_memsize,
};
use railkit_vision::dataset::{Depth, Exif, OnBadFile};
use railkit_vision::{Loading, Pipeline};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::transforms::{Op, Ops, build_all};
use super::{Data, DatasetSpec, Pools, Source};

/// What a loader block builds. It has read nothing yet.
#[derive(Clone)]
pub struct LoaderSpec {
    pub(super) dataset: DatasetSpec,
    /// Run after the data set's own transforms.
    pub(super) transforms: Ops,
    pub(super) batch_transforms: Ops,
    /// As for training on one rank; the loader adapts them to its use.
    pub(super) settings: Settings,
    pub(super) class_aware: bool,
    pub(super) fields: Option<Fields>,
    pub(super) files: Files,
    pub(super) loading: Loading,
}

/// How a loader treats image files.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Files {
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
        let (transforms, batch_transforms) = (Ops::new(), Ops::new());
        Ok(Self {
            dataset,
            transforms,
            batch_transforms,
            settings,
            class_aware: false,
            fields: None,
            files,
            loading,
        })
    }

    /// The transforms, for pictures from elsewhere. Of mixed data sets, the first one's are taken.
    pub fn pipeline(&self) -> Pipeline {
        let own = self.dataset.parts.iter().take(1).flat_map(|part| &part.transforms);
        let mut pipeline = Pipeline::default();
        pipeline.transforms.extend(own.chain(&self.transforms).cloned());
        pipeline.batch_transforms.clone_from(&self.batch_transforms);
        pipeline
    }

    /// Reads the labels, checks every image, and warns of whatever is left out.
    pub fn read(&self) -> anyhow::Result<Data> {
        Pools::read_alone(&Source::of(self))
    }
}

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    let sized = |loader: &DataLoader| loader.batch_size()?.total(1).map(drop);
    registry.add("DataLoader", DataLoader::build)?.check(sized);
    registry.label::<LoaderSpec>("loader");
    Ok(())
}

/// Batches of a data set.
#[derive(Deserialize, JsonSchema)]
struct DataLoader {
    /// The images, with their transforms.
    dataset: Inject<DatasetSpec>,
    /// The images in a batch on each rank.
    #[serde(default)]
    batch_size: Option<usize>,
    /// The images in a batch on all ranks together, instead of `batch_size`.
    #[serde(default)]
    total_batch_size: Option<usize>,
    /// Whether each epoch has a new order.
    #[serde(default)]
    shuffle: bool,
    /// Whose permutations `shuffle` makes.
    #[serde(default)]
    shuffle_as: ShuffleAs,
    /// Whether images with rare classes are drawn more often, with replacement.
    #[serde(default)]
    class_aware_sampling: bool,
    /// Whether an epoch's incomplete last batch is left out of training, rather than filled up.
    #[serde(default)]
    drop_last: bool,
    /// Whether images without labels are left out of training.
    #[serde(default)]
    drop_empty: bool,
    /// The threads that prepare batches; with 0 the training thread does.
    #[serde(default = "two")]
    num_workers: usize,
    /// The most batches that are prepared ahead; by default twice the workers.
    #[serde(default)]
    bufsize: Option<usize>,
    /// The most memory for those batches, in bytes or as `512M` or `4G`.
    #[serde(default)]
    memsize: Option<Bytes>,
    /// What is done to each batch, after `collate_fn`.
    #[serde(default)]
    batch_transforms: Vec<Inject<Op>>,
    /// A first batch transform, as RT-DETR writes it.
    #[serde(default)]
    collate_fn: Option<Inject<Op>>,
    /// The first epoch without `MixupImage`; by default it never ends.
    #[serde(default)]
    mixup_epoch: Option<u64>,
    /// The first epoch without `CutmixImage`; by default it never ends.
    #[serde(default)]
    cutmix_epoch: Option<u64>,
    #[serde(flatten)]
    files: Files,
}

fn two() -> usize {
    2
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ShuffleAs {
    #[default]
    Railkit,
    Torch,
    CenterFace,
    Paddle,
}

impl DataLoader {
    fn batch_size(&self) -> Result<BatchSize, railkit_sampler::Error> {
        BatchSize::choose(self.batch_size, self.total_batch_size)
    }

    fn build(self, context: &Context) -> Result<LoaderSpec, BoxError> {
        let mut settings = Settings::new(self.batch_size()?);
        settings.order = match self.shuffle_as {
            _ if !self.shuffle => Order::Sequential,
            ShuffleAs::Railkit => Order::Shuffled,
            ShuffleAs::Torch => Order::Torch,
            ShuffleAs::CenterFace => Order::CenterFace,
            ShuffleAs::Paddle => Order::Paddle,
        };
        settings.tail = if self.drop_last { Tail::Drop } else { Tail::Pad };
        settings.drop_empty = self.drop_empty;
        settings.workers = self.num_workers;
        settings.bufsize = self.bufsize;
        settings.memsize = self.memsize.as_ref().map(Bytes::count).transpose()?;
        settings.mixup_epoch = self.mixup_epoch.unwrap_or(u64::MAX);
        settings.cutmix_epoch = self.cutmix_epoch.unwrap_or(u64::MAX);
        let mut batch_transforms = build_all(self.collate_fn.as_slice(), context)?;
        batch_transforms.extend(build_all(&self.batch_transforms, context)?);
        let spec = LoaderSpec::new(context.build(&self.dataset)?, settings, self.files)?;
        Ok(LoaderSpec { batch_transforms, class_aware: self.class_aware_sampling, ..spec })
    }
}
