//! CenterNet: a heat map of object centres per class, and at each cell the distances to a box's edges.

mod criterion;
mod postprocessor;
mod voting;

pub use criterion::CenterNetCriterion;
pub use postprocessor::CenterNetPostprocessor;
use railkit_kernels::ops::CenterGrid;
use railkit_nn::{Conv, Tensor};
use railkit_vision::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backbone::conv_norm;
use crate::error::{among, within};
use crate::{Architecture, Backbone, Error, Pretrained, Result};

/// The distance, in cells, that a side of zero stands for.
const UNIT: f32 = 4.0;

/// The settings of a [`CenterNet`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CenterNetSettings {
    /// The number of classes.
    pub num_classes: usize,
    /// The channels of the feature pyramid and the head.
    pub neck: usize,
    /// Input pixels per cell of the output: 2 for objects of a few pixels, 4, or 8 and more for
    /// large ones.
    pub stride: usize,
    /// The side in pixels that predicted boxes start training with. Unset, it is eight cells.
    pub box_size: Option<f32>,
}

impl Default for CenterNetSettings {
    fn default() -> Self {
        Self::new(80)
    }
}

impl CenterNetSettings {
    /// The defaults for this number of classes.
    pub fn new(num_classes: usize) -> Self {
        Self { num_classes, neck: 64, stride: 4, box_size: None }
    }

    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("num_classes", self.num_classes, 1..=100_000)?;
        within("neck", self.neck, 1..=4096)?;
        among("stride", self.stride, &[1, 2, 4, 8, 16, 32])?;
        self.box_size.map_or(Ok(()), |size| within("box_size", size, 0.5..=1e5))
    }
}

/// A detector: a backbone, a feature pyramid and two heads. Its outputs are each cell's `logits`
/// per class, and four `sides`: the left, top, right and bottom edge of the cell's box lie
/// `4 * stride * exp(side)` pixels from its middle.
pub struct CenterNet {
    backbone: Box<dyn Backbone>,
    settings: CenterNetSettings,
}

impl CenterNet {
    /// Checks the settings of both.
    pub fn new(backbone: Box<dyn Backbone>, settings: CenterNetSettings) -> Result<Self> {
        backbone.check()?;
        settings.check()?;
        Ok(Self { backbone, settings })
    }
}

impl Architecture for CenterNet {
    fn outputs(&self, images: &Tensor) -> Vec<Tensor> {
        let CenterNetSettings { num_classes, neck, stride, box_size } = self.settings;
        let block =
            |x: &Tensor, name: String, kernel| conv_norm(x, name, Conv::new(neck, kernel)).relu();

        let levels = images.scope("backbone", |images| self.backbone.levels(images));
        let strides: Vec<_> = levels.iter().map(|level| level.stride).collect();
        images.require(strides.contains(&stride), &"lateral", || {
            format!("`stride` is {stride}, but the backbone has levels at {strides:?}")
        });
        let levels = levels.iter().filter(|level| level.stride >= stride).enumerate();
        let mut laterals: Vec<_> =
            levels.map(|(i, level)| block(&level.maps, format!("lateral.{i}"), 1)).collect();
        let Some(mut x) = laterals.pop() else { return Vec::new() };
        for (i, lateral) in laterals.iter().rev().enumerate() {
            x = block(&lateral.add(x.upsample_to(lateral.dims())), format!("smooth.{i}"), 3);
        }
        let x = block(&x, "tower".into(), 3);

        let sides = Conv::new(4, 1).bias();
        let sides = box_size
            .map_or(sides, |size| sides.bias_at((size / (2.0 * UNIT * stride as f32)).ln()));
        vec![x.conv("heat", Conv::new(num_classes, 1).bias_at(-4.0)), x.conv("sides", sides)]
    }

    fn output_names(&self) -> &[&str] {
        &["logits", "sides"]
    }

    fn pretrained(&self) -> Option<Pretrained> {
        Some(self.backbone.pretrained().unwrap_or_default().within("backbone"))
    }
}

/// The geometry of these outputs, for images of `size`.
fn grid(part: &str, outputs: &[Tensor], size: Size) -> Result<CenterGrid> {
    let mismatch = || Error::Mismatch(format!("{part} needs a model with CenterNet's two outputs"));
    let [logits, sides] = outputs else { return Err(mismatch()) };
    let dims = match *logits.shape() {
        [n, h @ (1..), w @ (1..), _] if sides.shape() == [n, h, w, 4] => logits.dims(),
        _ => return Err(mismatch()),
    };
    // Each halving rounds up, so the ratio of the sizes may fall short of the stride.
    let across = (size.width as usize).div_ceil(dims.w);
    let down = (size.height as usize).div_ceil(dims.h);
    let stride = across.max(down).next_power_of_two() as f32;
    Ok(CenterGrid { dims, stride, unit: UNIT * stride })
}
