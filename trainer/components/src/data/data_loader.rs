//! The `DataLoader` block, which is RT-DETR's way to write a loader.

use railkit_registry::{Context, Error, Inject, Registry};
use railkit_sampler::{BatchSize, BoxError, Order, Settings, Tail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::datasets::DatasetSpec;
use super::loaders::{Bytes, Files, LoaderSpec};
use super::transforms::{BoxedTransform, build_all};

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.add("DataLoader", DataLoader::build)?.check(DataLoader::check);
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
    /// With `shuffle`, how much more often the images of rare classes are drawn: from 0, not at all,
    /// to 1, as often as those of the mean class. `class_aware_sampling` and `ratios` go before it.
    #[serde(default)]
    class_balance: f64,
    /// For training: a square of this many pixels is cut out of each image before the transforms,
    /// and evaluation and `predict` cut images into such tiles.
    #[serde(default)]
    tile_size: Option<u32>,
    /// Whether an epoch's incomplete last batch is left out of training, rather than filled up.
    #[serde(default)]
    drop_last: bool,
    /// Whether images without labels are left out of training.
    #[serde(default)]
    drop_empty: bool,
    /// The threads that prepare batches; with 0 the training thread does. By default one for every
    /// six cores, or beside a GPU one for each idle core, and at least two.
    #[serde(default)]
    num_workers: Option<usize>,
    /// The most batches that are prepared ahead; by default twice the workers.
    #[serde(default)]
    bufsize: Option<usize>,
    /// The most memory for those batches, in bytes or as `512M` or `4G`.
    #[serde(default)]
    memsize: Option<Bytes>,
    /// What is done to each batch, after `collate_fn`.
    #[serde(default)]
    batch_transforms: Vec<Inject<BoxedTransform>>,
    /// A first batch transform, as RT-DETR writes it.
    #[serde(default)]
    collate_fn: Option<Inject<BoxedTransform>>,
    /// The first epoch without `MixupImage`; by default it never ends.
    #[serde(default)]
    mixup_epoch: Option<u64>,
    /// The first epoch without `CutmixImage`; by default it never ends.
    #[serde(default)]
    cutmix_epoch: Option<u64>,
    #[serde(flatten)]
    files: Files,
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

    fn check(&self) -> Result<(), BoxError> {
        self.batch_size()?.total(1)?;
        if !(0.0..=1.0).contains(&self.class_balance) {
            return Err(format!(
                "`class_balance` must be from 0 to 1, but is {}",
                self.class_balance
            )
            .into());
        }
        match self.tile_size {
            Some(side) if !(16..=8192).contains(&side) => {
                Err(format!("`tile_size` must be from 16 to 8192, but is {side}").into())
            }
            _ => Ok(()),
        }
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
        settings.workers = self.num_workers.unwrap_or(2);
        settings.bufsize = self.bufsize;
        settings.memsize = self.memsize.as_ref().map(Bytes::count).transpose()?;
        settings.mixup_epoch = self.mixup_epoch.unwrap_or(u64::MAX);
        settings.cutmix_epoch = self.cutmix_epoch.unwrap_or(u64::MAX);
        let mut batch_transforms = build_all(self.collate_fn.as_slice(), context)?;
        batch_transforms.extend(build_all(&self.batch_transforms, context)?);
        let spec = LoaderSpec::new(context.build(&self.dataset)?, settings, self.files)?;
        Ok(LoaderSpec {
            batch_transforms,
            class_aware: self.class_aware_sampling,
            class_balance: self.class_balance,
            tile_size: self.tile_size,
            has_default_workers: self.num_workers.is_none(),
            ..spec
        })
    }
}
