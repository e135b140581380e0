//! YOLOv3's training targets.

use railkit_sampler::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::transform::arguments::require_share;
use crate::transform::{BoxError, Context, Transform};
use crate::{BBox, Result, Sample};

/// x, y, width, height, the box's weight and its score come before the classes.
const BOX_CHANNELS: usize = 6;
const MAX_VALUES: usize = 1 << 28;

/// Adds YOLOv3's fields `target0`, `target1`, ..., each `[anchor, 6 + classes, row, column]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Gt2YoloTarget {
    /// Each anchor's width and height in pixels.
    pub anchors: Vec<[f32; 2]>,
    /// For each level, the indices of its anchors.
    pub anchor_masks: Vec<Vec<usize>>,
    /// For each level, its stride.
    pub downsample_ratios: Vec<u32>,
    /// The number of classes.
    #[serde(default = "coco_classes")]
    pub num_classes: usize,
    /// Besides its best anchor, a box takes the free ones whose IoU with it is above this.
    #[serde(default = "best_anchor_only")]
    pub iou_thresh: f32,
}

fn coco_classes() -> usize {
    80
}

fn best_anchor_only() -> f32 {
    1.0
}

/// Anchors are compared with a box by their sides alone.
fn at_origin([width, height]: [f32; 2]) -> BBox {
    BBox::new(0.0, 0.0, width, height)
}

impl Gt2YoloTarget {
    fn level(&self, sample: &Sample, mask: &[usize], stride: u32) -> Result<Value, BoxError> {
        let size = sample.padded_size();
        let [columns, rows] = [size.width, size.height].map(|side| (side / stride) as usize);
        let shape = vec![mask.len(), self.num_classes.saturating_add(BOX_CHANNELS), rows, columns];
        let length = shape.iter().fold(1usize, |length, &side| length.saturating_mul(side));
        if !(1..=MAX_VALUES).contains(&length) {
            return Err(format!("a target of {shape:?} must have 1 to {MAX_VALUES} values").into());
        }
        let mut target = vec![0.0; length];
        for object in sample.listed_objects().iter().filter(|object| object.weight > 0.0) {
            if object.class >= self.num_classes {
                let (class, count) = (object.class, self.num_classes);
                return Err(format!("class {class} is beyond `num_classes`, {count}").into());
            }
            let (width, height, [x, y]) =
                (object.bbox.width(), object.bbox.height(), object.bbox.center());
            let (x, y) =
                (x / size.width as f32 * columns as f32, y / size.height as f32 * rows as f32);
            let (column, row) = ((x as usize).min(columns - 1), (y as usize).min(rows - 1));
            let overlap =
                |anchor: usize| at_origin([width, height]).iou(at_origin(self.anchors[anchor]));
            // Reversed, so that the first of equally good anchors wins.
            let best =
                (0..self.anchors.len()).rev().max_by(|&a, &b| overlap(a).total_cmp(&overlap(b)));
            for (slot, &anchor) in mask.iter().enumerate() {
                let at =
                    |channel: usize| ((slot * shape[1] + channel) * rows + row) * columns + column;
                let is_free = target[at(BOX_CHANNELS - 1)] == 0.0;
                if best == Some(anchor) || (is_free && overlap(anchor) > self.iou_thresh) {
                    let values = [
                        x - column as f32,
                        y - row as f32,
                        (width / self.anchors[anchor][0]).ln(),
                        (height / self.anchors[anchor][1]).ln(),
                        2.0 - object.bbox.area() / size.area() as f32,
                        object.weight,
                    ];
                    (0..BOX_CHANNELS).for_each(|channel| target[at(channel)] = values[channel]);
                    target[at(BOX_CHANNELS + object.class)] = 1.0;
                }
            }
        }
        Ok(Value::F32(shape, target))
    }
}

impl Transform for Gt2YoloTarget {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        for (level, (mask, &stride)) in
            self.anchor_masks.iter().zip(&self.downsample_ratios).enumerate()
        {
            let target = self.level(sample, mask, stride)?;
            sample.extras.insert(format!("target{level}"), target);
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let Self { anchors, anchor_masks: masks, downsample_ratios: strides, .. } = self;
        require(anchors.iter().flatten().all(|&side| side > 0.0), "anchors", "above 0", anchors)?;
        let are_anchors = masks.iter().flatten().all(|&index| index < anchors.len());
        require(are_anchors, "anchor_masks", "indices of `anchors`", masks)?;
        let fit = strides.len() == masks.len() && !strides.contains(&0);
        require(fit, "downsample_ratios", "one stride above 0 for each mask", strides)?;
        require_share("iou_thresh", self.iou_thresh)
    }
}
