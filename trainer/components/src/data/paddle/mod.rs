//! The reader blocks of PaddleDetection's static-graph configs.

mod datasets;

use std::sync::Arc;

use railkit_registry::{Context, Error, Inject, Registry};
use railkit_sampler::{BatchSize, BoxError, Fields, Order, Settings, Tail};
use railkit_vision::transform::{Gt2YoloTarget, Transform};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::datasets::DatasetSpec;
use super::loaders::{Bytes, Files, LoaderSpec};
use super::transforms::{BoxedTransform, TransformList, build_all};

/// The blocks for training, validation and test. As components' names they need no `type`, so
/// `train_dataloader: TrainReader` uses one as it is written.
pub const READER_BLOCKS: [&str; 3] = ["TrainReader", "EvalReader", "TestReader"];

const YOLO_TARGET: &str = "Gt2YoloTarget";

/// The reader's `num_classes`, which it lends to its transforms.
struct ClassCount(usize);

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    for name in READER_BLOCKS.into_iter().chain(["Reader"]) {
        registry.add(name, Reader::build)?.share(["num_classes", "use_fine_grained_loss"]);
    }
    datasets::register(registry)?;
    let build = |mut target: Gt2YoloTarget, context: &Context| {
        if let Ok(&ClassCount(count)) = context.provided() {
            target.num_classes = count;
        }
        Ok(Box::new(target) as BoxedTransform)
    };
    registry.add(YOLO_TARGET, build)?.share(["num_classes"]).check(Gt2YoloTarget::check);
    Ok(())
}

/// PaddleDetection's loader: a `TrainReader`, `EvalReader` or `TestReader` block.
#[derive(Deserialize, JsonSchema)]
struct Reader {
    /// The images.
    dataset: Inject<DatasetSpec>,
    /// What is done to each sample.
    #[serde(default)]
    sample_transforms: Option<Vec<Inject<BoxedTransform>>>,
    /// What is done to each batch.
    #[serde(default)]
    batch_transforms: Option<Vec<Inject<BoxedTransform>>>,
    /// The images in a batch on each rank.
    batch_size: usize,
    #[serde(flatten)]
    options: Options,
    #[serde(flatten)]
    files: Files,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Options {
    /// Whether each epoch has a new order.
    shuffle: bool,
    /// Whether an epoch's incomplete last batch is left out of training, rather than filled up.
    drop_last: bool,
    /// Whether images without boxes are left out of training.
    drop_empty: bool,
    /// The first epoch without `MixupImage`.
    mixup_epoch: i64,
    /// The first epoch without `CutmixImage`.
    cutmix_epoch: i64,
    /// Whether images with rare classes are drawn more often, with replacement.
    class_aware_sampling: bool,
    /// The threads that prepare batches; below 1 the caller's thread does.
    worker_num: i64,
    /// The most batches that are prepared ahead; below 1, twice the workers.
    bufsize: i64,
    /// The most memory for those batches.
    memsize: Bytes,
    /// Whether `Gt2YoloTarget` runs.
    use_fine_grained_loss: bool,
    /// The number of classes, for `Gt2YoloTarget`.
    num_classes: Option<usize>,
    /// The arrays of each sample.
    inputs_def: Option<Inputs>,
    /// Makes no difference: workers are threads, which run in parallel here.
    use_process: bool,
    /// Makes no difference: each rank reads for one device.
    devices_num: usize,
    /// Makes no difference: the launcher says how many ranks share the data.
    num_trainers: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            shuffle: false,
            drop_last: false,
            drop_empty: true,
            mixup_epoch: -1,
            cutmix_epoch: -1,
            class_aware_sampling: false,
            worker_num: -1,
            bufsize: -1,
            memsize: Bytes::Text("3G".into()),
            use_fine_grained_loss: false,
            num_classes: None,
            inputs_def: None,
            use_process: false,
            devices_num: 1,
            num_trainers: 1,
        }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Inputs {
    /// Their names, in order.
    fields: Vec<String>,
    /// Whether the fields of `MultiscaleTestResize` follow.
    multi_scale: bool,
    /// The number of its images, mirrored ones included.
    num_scales: u8,
    /// Whether it mirrors.
    use_flip: bool,
    /// Makes no difference: `PadBox` decides.
    num_max_boxes: Option<usize>,
    /// Makes no difference: the transforms decide.
    image_shape: Option<[Option<i64>; 3]>,
}

impl Reader {
    fn build(self, context: &Context) -> Result<LoaderSpec, BoxError> {
        let options = self.options;
        let mut settings = Settings::new(BatchSize::PerRank(self.batch_size));
        settings.order = if options.shuffle { Order::Paddle } else { Order::Sequential };
        settings.tail = if options.drop_last { Tail::Drop } else { Tail::Pad };
        settings.drop_empty = options.drop_empty;
        settings.mixup_epoch = options.mixup_epoch.try_into().unwrap_or(0);
        settings.cutmix_epoch = options.cutmix_epoch.try_into().unwrap_or(0);
        settings.workers = options.worker_num.try_into().unwrap_or(0);
        settings.bufsize = options.bufsize.try_into().ok().filter(|&batches| batches > 0);
        settings.memsize = Some(options.memsize.count()?);

        let mut fields = options.inputs_def.as_ref().map(|i| i.fields.clone()).unwrap_or_default();
        let mut batch_transforms = TransformList::new();
        for op in self.batch_transforms.iter().flatten() {
            let call = context.child(op)?;
            if call.component() == YOLO_TARGET {
                if !options.use_fine_grained_loss {
                    continue;
                }
                // The original's network adds these names to the config as it is built.
                let levels = call.to_json()["args"]["anchor_masks"].as_array().map_or(0, Vec::len);
                let names = (0..levels).map(|level| format!("target{level}"));
                fields.extend(names.filter(|name| !fields.contains(name)).collect::<Vec<_>>());
            }
            batch_transforms.push(Arc::from(match options.num_classes {
                Some(count) => context.build_with(op, &ClassCount(count))?,
                None => context.build(op)?,
            }));
        }
        let fields = options.inputs_def.map(|inputs| match inputs.multi_scale {
            true => Fields::new(fields).multi_scale(inputs.num_scales, inputs.use_flip),
            false => Fields::new(fields),
        });
        Ok(LoaderSpec {
            transforms: build_all(&self.sample_transforms.unwrap_or_default(), context)?,
            batch_transforms,
            class_aware: options.class_aware_sampling,
            fields,
            ..LoaderSpec::new(context.build(&self.dataset)?, settings, self.files)?
        })
    }
}
