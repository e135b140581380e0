//! Image transforms, under the names and arguments that RT-DETR's and PaddleDetection's configs use.
//!
//! Each is a plain settings struct. Start from `default()` or `new` and set its fields, or
//! deserialise it.

mod affine;
mod arguments;
mod color;
mod crop;
mod flip;
mod format;
mod iou_crop;
mod mix;
mod mosaic;
mod multi_scale;
mod paddle;
mod policy;
pub(crate) mod preparation;
mod resize;
mod sanitize;
mod window;
mod zoom;

pub use affine::RandomAffine;
pub use arguments::{Extent, Fill, OneOrMany};
pub use color::{ColorDistort, ColorJitter, RandomPhotometricDistort, Spread};
pub use crop::{CenterCrop, RandomResizedCrop};
pub use flip::{RandomFlipImage, RandomHorizontalFlip, RandomQuarterTurn, RandomVerticalFlip};
pub use format::{ConvertBoxes, ConvertPILImage, Dtype, Normalize};
pub use iou_crop::{RandomCrop, RandomIoUCrop};
pub use mix::{CutmixImage, MixupImage};
pub use mosaic::{AffineMosaic, Mosaic};
pub use multi_scale::{BatchImageCollateFunction, PadBatch, RandomShape};
pub use paddle::{
    BboxXYXY2XYWH, DecodeImage, Gt2YoloTarget, MultiscaleTestResize, NormalizeBox, NormalizeImage,
    PadBox, PadMultiScaleTest, Permute,
};
pub use policy::MosaicPolicy;
pub use railkit_sampler::BoxError;
pub use resize::{Letterbox, Resize, ResizeImage};
pub use sanitize::SanitizeBoundingBoxes;
pub use window::RandomWindow;
pub use zoom::{RandomExpand, RandomZoom, RandomZoomOut};

use crate::{Preparation, Result, Sample};

/// A sample's random stream, epoch and step, and other samples to mix it with.
pub type Context<'a> = railkit_sampler::Context<'a, Sample>;

/// A batch's random stream, which all ranks share, and each of its samples' [`Context`].
pub type BatchContext<'a> = railkit_sampler::BatchContext<'a, Sample>;

/// Changes samples. It may stand among a pipeline's sample transforms or its batch transforms.
pub trait Transform: Send + Sync {
    /// Changes one sample. All randomness must come from `context`.
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError>;

    /// Changes a batch; by default, each sample on its own.
    fn apply_batch(
        &self,
        samples: &mut [Sample],
        context: &mut BatchContext,
    ) -> Result<(), BoxError> {
        let mut numbered = samples.iter_mut().enumerate();
        numbered.try_for_each(|(number, sample)| self.apply(sample, &mut context.sample(number)))
    }

    /// Refuses settings that cannot work. A pipeline calls this before any sample.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it ignores its context. A pipeline caches the result of its leading fixed transforms.
    fn is_fixed(&self) -> bool {
        false
    }

    /// How it resizes or crops, for the metadata of an exported model; by default only its name.
    fn preparation(&self) -> Option<Preparation> {
        None
    }

    /// What errors call it, and what keys its random stream; by default the type's name without
    /// its module. When you rename a type, return the old name here, or resumed runs will draw other
    /// numbers.
    fn name(&self) -> &str {
        let path = std::any::type_name::<Self>();
        path.rsplit("::").next().unwrap_or(path)
    }
}
