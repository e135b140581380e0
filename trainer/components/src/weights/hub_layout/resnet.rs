//! What transformers' `ResNetConfig` and `RTDetrResNetConfig` have in common.

use serde::Deserialize;

use super::JsonFile;
use crate::error::Result;

#[derive(Default, Deserialize)]
pub(super) struct ResNet {
    layer_type: Option<String>,
    depths: Option<Vec<usize>>,
    downsample_in_bottleneck: Option<bool>,
    downsample_in_first_stage: Option<bool>,
}

impl ResNet {
    pub(super) fn depth(&self, file: &JsonFile) -> Result<usize> {
        let has_usual_strides = self.downsample_in_bottleneck != Some(true)
            && self.downsample_in_first_stage != Some(true);
        let blocks = self.layer_type.as_deref().unwrap_or("bottleneck");
        match (blocks, self.depths.as_deref().unwrap_or(&[3, 4, 6, 3])) {
            ("basic", [2, 2, 2, 2]) if has_usual_strides => Ok(18),
            ("basic", [3, 4, 6, 3]) if has_usual_strides => Ok(34),
            ("bottleneck", [3, 4, 6, 3]) if has_usual_strides => Ok(50),
            ("bottleneck", [3, 4, 23, 3]) if has_usual_strides => Ok(101),
            _ => Err(file.lacks("this ResNet, only the usual 18, 34, 50 and 101")),
        }
    }
}
