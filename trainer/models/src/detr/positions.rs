//! Where each token lies in its image, and which tokens are only padding.

use std::f32::consts::TAU;

use railkit_kernels::ops::Dims;
use railkit_nn::Tensor;

use crate::IMAGE_SIZES;

const TEMPERATURE: f32 = 10_000.0;

pub(super) struct Positions {
    /// `[images or 1, tokens, channels]`: sines and cosines of the row, and then of the column.
    pub embedding: Tensor,
    /// `[images, 1, tokens]`, if any image is padded.
    pub is_padding: Option<Tensor>,
}

impl Positions {
    /// For feature maps of `maps` that were made of `images`.
    pub fn new(images: &Tensor, maps: Dims, channels: usize) -> Self {
        let (sizes, pixels) = (images.input(IMAGE_SIZES), images.dims());
        // A cell is padding if the pixel is that nearest-neighbour resizing would take for it.
        let [rows, columns] =
            [(0, maps.h, pixels.h), (1, maps.w, pixels.w)].map(|(axis, cells, pixels)| {
                let Some(sizes) = &sizes else { return images.full(&[1, cells], 1.0) };
                let scale = pixels as f32 / cells as f32;
                let sources = (0..cells).map(|cell| (cell as f32 * scale) as usize);
                images.indices(&[cells], sources).lt(sizes.narrow(1, axis, 1))
            });
        let shape = [rows.size(0), maps.h, maps.w, channels / 2];
        let halves = [(&rows, 2), (&columns, 1)]
            .map(|(is_real, other)| sines(is_real, channels / 2).unsqueeze(other).expand(&shape));
        let is_real = rows.unsqueeze(2).minimum(columns.unsqueeze(1)).flatten(1, 2);
        Self {
            embedding: Tensor::cat(&halves, -1).flatten(1, 2),
            is_padding: sizes.map(|_| is_real.logical_not().unsqueeze(1)),
        }
    }
}

/// `[images, cells, channels]`. The last cell that `is_real` lies at one whole turn.
fn sines(is_real: &Tensor, channels: usize) -> Tensor {
    let turns = (is_real.arange(is_real.size(1)) + 1.0) / (is_real.sum(1).unsqueeze(1) + 1e-6);
    let period = |channel: usize| TEMPERATURE.powf((channel / 2 * 2) as f32 / channels as f32);
    let periods = is_real.constant(&[channels], Vec::from_iter((0..channels).map(period)));
    let angles = (turns * TAU).unsqueeze(2) / periods;
    let is_odd = is_real.indices(&[channels], (0..channels).map(|channel| channel % 2));
    is_odd.where_cond(angles.cos(), angles.sin())
}
