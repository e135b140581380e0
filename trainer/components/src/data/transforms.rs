//! The transforms by name, and lists of them.

use std::sync::Arc;

use railkit_registry::{Context as BuildContext, Error, Inject, Registry};
use railkit_vision::Sample;
use railkit_vision::transform::{self, BoxError, Context, Transform};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(super) type BoxedTransform = Box<dyn Transform>;

/// Transforms in the order in which they run.
pub(super) type TransformList = Vec<Arc<dyn Transform>>;

/// Registers a transform that is its own settings, and has a dry run check them.
pub fn add_transform<T>(registry: &mut Registry, name: &str) -> Result<(), Error>
where
    T: Transform + DeserializeOwned + JsonSchema + 'static,
{
    registry.add(name, |settings: T, _| Ok(Box::new(settings) as BoxedTransform))?.check(T::check);
    Ok(())
}

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    macro_rules! add {
        ($($name:ident)*) => { $(add_transform::<transform::$name>(registry, stringify!($name))?;)* };
    }
    add! {
        Resize Letterbox ResizeImage RandomZoom RandomZoomOut RandomExpand
        RandomHorizontalFlip RandomVerticalFlip RandomFlipImage
        RandomIoUCrop RandomCrop RandomResizedCrop CenterCrop SanitizeBoundingBoxes
        RandomPhotometricDistort ColorJitter ColorDistort MixupImage CutmixImage Mosaic
        ConvertPILImage Normalize NormalizeImage DecodeImage Permute
        ConvertBoxes NormalizeBox BboxXYXY2XYWH PadBox
        BatchImageCollateFunction RandomShape PadBatch MultiscaleTestResize PadMultiScaleTest
    }
    registry.add("Compose", Compose::build)?;
    registry.label::<BoxedTransform>("transform");
    registry.label::<TransformList>("list of transforms");
    Ok(())
}

pub(super) fn build_all(
    ops: &[Inject<BoxedTransform>],
    context: &BuildContext,
) -> Result<TransformList, Error> {
    ops.iter().map(|op| context.build(op).map(Arc::from)).collect()
}

/// A `Compose`, or just its list.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Transforms {
    List(Vec<Inject<BoxedTransform>>),
    Composed(Inject<TransformList>),
}

impl Transforms {
    pub(super) fn build(
        this: Option<&Self>,
        context: &BuildContext,
    ) -> Result<TransformList, Error> {
        match this {
            Some(Self::List(ops)) => build_all(ops, context),
            Some(Self::Composed(ops)) => context.build(ops),
            None => Ok(TransformList::new()),
        }
    }
}

/// Transforms that run one after another.
#[derive(Deserialize, JsonSchema)]
struct Compose {
    /// The transforms.
    #[serde(default)]
    ops: Option<Vec<Inject<BoxedTransform>>>,
    /// Ends some of them before the training ends.
    #[serde(default)]
    policy: Option<Policy>,
}

#[derive(Deserialize, JsonSchema)]
struct Policy {
    /// Whether anything ends.
    name: PolicyName,
    /// The first epoch, counted from 0, without them.
    #[serde(default)]
    epoch: u64,
    /// The names of the transforms that end.
    #[serde(default)]
    ops: Vec<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum PolicyName {
    Default,
    StopEpoch,
}

impl Compose {
    fn build(self, context: &BuildContext) -> Result<TransformList, BoxError> {
        let written = self.ops.unwrap_or_default();
        let mut ops = build_all(&written, context)?;
        let Some(policy) = self.policy.filter(|policy| policy.name == PolicyName::StopEpoch) else {
            return Ok(ops);
        };
        let names = written.iter().map(|op| Ok(context.child(op)?.component()));
        let names: Vec<&str> = names.collect::<Result<_, Error>>()?;
        for absent in policy.ops.iter().filter(|name| !names.contains(&name.as_str())) {
            tracing::warn!("the `policy` ends `{absent}`, which is not among the `ops`");
        }
        for (op, name) in ops.iter_mut().zip(names) {
            if policy.ops.iter().any(|ended| ended == name) {
                *op = Arc::new(Conditional {
                    inner: op.clone(),
                    when: Condition::EpochsBelow(policy.epoch),
                });
            }
        }
        Ok(ops)
    }
}

pub(super) enum Condition {
    EpochsBelow(u64),
    Samples(std::ops::Range<usize>),
}

/// A transform that runs only for some epochs, or for one of several mixed data sets.
pub(super) struct Conditional {
    pub inner: Arc<dyn Transform>,
    pub when: Condition,
}

impl Transform for Conditional {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let runs = match &self.when {
            Condition::EpochsBelow(end) => context.epoch() < *end,
            Condition::Samples(range) => range.contains(&sample.info.index),
        };
        if runs { self.inner.apply(sample, context) } else { Ok(()) }
    }

    fn is_fixed(&self) -> bool {
        matches!(self.when, Condition::Samples(_)) && self.inner.is_fixed()
    }

    fn name(&self) -> &str {
        self.inner.name()
    }
}
