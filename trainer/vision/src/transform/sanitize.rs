//! Dropping the slivers of boxes that crops leave.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BoxError, Context, Transform};
use crate::{BBox, Result, Sample};

/// Drops objects whose boxes have become too small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SanitizeBoundingBoxes {
    /// The least width and height in pixels.
    pub min_size: f32,
    /// The least area in pixels.
    pub min_area: f32,
}

impl Default for SanitizeBoundingBoxes {
    fn default() -> Self {
        Self { min_size: 1.0, min_area: 1.0 }
    }
}

impl Transform for SanitizeBoundingBoxes {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let is_large = |bbox: BBox| {
            bbox.width().min(bbox.height()) >= self.min_size && bbox.area() >= self.min_area
        };
        sample.target.objects.retain(|object| is_large(object.bbox));
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
