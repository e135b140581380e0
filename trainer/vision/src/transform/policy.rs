//! DEIM's stages of augmentation.

use std::sync::Arc;

use super::arguments::{chance, require_share};
use super::{BoxError, Context, Transform};
use crate::{Result, Sample};

const MOSAICS: [&str; 2] = ["AffineMosaic", "Mosaic"];
/// They would shrink or cut a mosaic's objects a second time.
const NOT_WITH_MOSAIC: [&str; 2] = ["RandomZoomOut", "RandomIoUCrop"];

/// Transforms in a row, of which the strong ones run only in the middle of training, and a mosaic only
/// in the first part of that.
#[derive(Clone)]
pub struct MosaicPolicy {
    ops: Vec<(Arc<dyn Transform>, bool)>,
    epochs: [u64; 3],
    mosaic_prob: f32,
}

impl MosaicPolicy {
    /// Each of `ops` comes with whether it is strong. `epochs` are the first with strong transforms,
    /// the first without a mosaic, and the first without any of them.
    pub fn new(ops: Vec<(Arc<dyn Transform>, bool)>, epochs: [u64; 3], mosaic_prob: f32) -> Self {
        Self { ops, epochs, mosaic_prob }
    }
}

impl Transform for MosaicPolicy {
    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        let ([start, mosaic_end, end], epoch) = (self.epochs, context.epoch());
        let is_mosaic =
            (start..mosaic_end).contains(&epoch) && chance(context.rng(), self.mosaic_prob);
        let left_out = if is_mosaic { NOT_WITH_MOSAIC } else { MOSAICS };
        for (op, is_strong) in &self.ops {
            if (!is_strong || (start..end).contains(&epoch)) && !left_out.contains(&op.name()) {
                op.apply(sample, context)?;
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_share("mosaic_prob", self.mosaic_prob)?;
        self.ops.iter().try_for_each(|(op, _)| op.check())
    }
}

impl std::fmt::Debug for MosaicPolicy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "MosaicPolicy({} transforms, {:?})", self.ops.len(), self.epochs)
    }
}
