//! What the four numbers of a `bbox` can mean.

use serde::Deserialize;

/// A share of the image may overshoot, but no real box in pixels ends this early.
pub(super) const LARGEST_SHARE: f64 = 1.5;

/// Named as in torchvision's `box_convert`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BoxFormat {
    Xywh,
    Xyxy,
    Cxcywh,
}

use BoxFormat::{Cxcywh, Xywh, Xyxy};

impl BoxFormat {
    pub const ALL: [Self; 3] = [Xywh, Xyxy, Cxcywh];

    pub fn meaning(self) -> &'static str {
        match self {
            Xywh => "left, top, width and height",
            Xyxy => "corners",
            Cxcywh => "centres and sizes",
        }
    }

    pub fn to_xywh(self, [a, b, c, d]: [f64; 4]) -> [f64; 4] {
        match self {
            Xywh => [a, b, c, d],
            Xyxy => [a, b, c - a, d - b],
            Cxcywh => [a - c / 2.0, b - d / 2.0, c, d],
        }
    }
}

pub(crate) fn are_shares(numbers: &[f64; 4]) -> bool {
    numbers.iter().all(|number| number.abs() <= LARGEST_SHARE)
}
