//! The transforms by name, and lists of them.

use std::sync::Arc;

use railkit_registry::{Context as BuildContext, Error, Inject, Registry};
use railkit_vision::Sample;
use railkit_vision::transform::{self, BoxError, Context, MosaicPolicy, Transform};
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
        Resize Letterbox ResizeImage RandomAffine RandomZoom RandomZoomOut RandomExpand
        RandomHorizontalFlip RandomVerticalFlip RandomFlipImage RandomQuarterTurn RandomWindow
        RandomIoUCrop RandomCrop RandomResizedCrop CenterCrop SanitizeBoundingBoxes
        RandomPhotometricDistort ColorJitter ColorDistort MixupImage CutmixImage Mosaic AffineMosaic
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
    /// Under a policy of three epochs, the probability of a mosaic in place of zooming out and cropping.
    #[serde(default)]
    mosaic_prob: f32,
}

#[derive(Deserialize, JsonSchema)]
struct Policy {
    /// Whether anything ends.
    name: PolicyName,
    /// The first epoch, counted from 0, without them. Or three, as in DEIM: the first with them, the
    /// first without a mosaic, and the first without any.
    #[serde(default)]
    epoch: Option<Epochs>,
    /// The names of the transforms that end.
    #[serde(default)]
    ops: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected one epoch or three")]
enum Epochs {
    End(u64),
    Stages([u64; 3]),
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
        let ends = Vec::from_iter(names.iter().map(|name| policy.ops.iter().any(|it| it == name)));
        match policy.epoch.unwrap_or(Epochs::End(0)) {
            Epochs::End(end) => {
                for (op, _) in ops.iter_mut().zip(ends).filter(|(_, ends)| *ends) {
                    *op = Arc::new(Conditional {
                        inner: op.clone(),
                        when: Condition::EpochsBelow(end),
                    });
                }
            }
            Epochs::Stages(epochs) => {
                // The transforms around the policy's stay apart, so that they can be cached.
                let first = ends.iter().position(|&ends| ends).unwrap_or(0);
                let end = ends.iter().rposition(|&ends| ends).map_or(0, |last| last + 1);
                let staged = ops.drain(first..end).zip(ends[first..].iter().copied()).collect();
                ops.insert(first, Arc::new(MosaicPolicy::new(staged, epochs, self.mosaic_prob)));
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
