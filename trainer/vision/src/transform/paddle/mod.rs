//! PaddleDetection's named fields, such as `gt_bbox` and `im_info`, and the transforms that shape them.

mod fields;
mod format;
mod test_scales;
mod yolo_target;

pub use format::{BboxXYXY2XYWH, DecodeImage, NormalizeBox, NormalizeImage, PadBox, Permute};
pub use test_scales::{MultiscaleTestResize, PadMultiScaleTest};
pub use yolo_target::Gt2YoloTarget;
