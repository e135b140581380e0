//! Losses with their gradients, and the decoding of a detector's output.
//!
//! Labels arrive as a small `f32` table, and every result stays on the device.

mod center;
mod cross_entropy;
mod grid;
mod peaks;

pub(crate) use center::giou_loss;
pub use center::{CenterLoss, CenterTotals};
pub use cross_entropy::CrossEntropy;
pub use grid::{CenterBox, CenterGrid};
pub(crate) use grid::{NEAR, Splat};
pub use peaks::Peaks;

use crate::{Result, Span};

operations!(LossKernels {
    center_totals: CenterTotals<'_>,
    center_loss: CenterLoss<'_>,
    cross_entropy: CrossEntropy<'_>,
    peaks: Peaks<'_>,
});

/// The value of a loss scale that is on the host.
pub(crate) fn host_scale(scale: Option<Span>) -> Result<f64> {
    scale.map_or(Ok(1.0), |scale| Ok(scale.to_f64()?[0]))
}
