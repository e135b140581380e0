//! Opening every image of a data set before it is used.

use super::{Dataset, Depth, Exif};
use crate::Result;

/// Inspects the splits of one data set, and decides EXIF once for all of them.
pub fn inspect_together(
    datasets: &mut [Dataset],
    depth: Depth,
    max_pixels: usize,
    _exif: Exif,
) -> Result<()> {
    datasets.iter_mut().for_each(|dataset| dataset.inspect_images(depth, max_pixels));
    Ok(())
}
