//! The box that each cell of the encoder's maps starts from.

use railkit_nn::{Element, Tensor};

/// The side of the finest level's anchors, as a share of the input's. Each level doubles it.
const FINEST_SIDE: f32 = 0.05;
/// Its sigmoid is 1, as that of infinity is, and it fits in 16 bits.
const INVALID: f32 = 1e4;

/// One for each cell, level after level.
pub(super) struct Anchors(Vec<Option<[f32; 4]>>);

impl Anchors {
    /// For maps of these rows and columns. An anchor within `margin` of 0 or 1 is invalid.
    pub fn new(maps: impl Iterator<Item = [usize; 2]>, margin: f32) -> Self {
        let of_level = |(level, [rows, columns]): (i32, [usize; 2])| {
            (0..rows * columns).map(move |cell| {
                let centre = |at: usize, cells: usize| (at as f32 + 0.5) / cells as f32;
                let side = FINEST_SIDE * 2f32.powi(level);
                let anchor =
                    [centre(cell % columns, columns), centre(cell / columns, rows), side, side];
                let is_valid = anchor.iter().all(|&it| it > margin && it < 1.0 - margin);
                is_valid.then(|| anchor.map(|it| (it / (1.0 - it)).ln()))
            })
        };
        Self((0..).zip(maps).flat_map(of_level).collect())
    }

    /// `[1, cells, 4]`: the logits of their centres and sizes.
    pub fn logits(&self, beside: &Tensor) -> Tensor {
        beside.constant(&[1, self.0.len(), 4], self.logit_values(INVALID))
    }

    /// `[1, cells, 1]`.
    pub fn is_valid(&self, beside: &Tensor) -> Tensor {
        beside.constant(&[1, self.0.len(), 1], self.validity()).cast(Element::Bool)
    }

    /// Adds those of the given maps to the state dict, where RT-DETRv2 and D-FINE expect them.
    pub fn declare(beside: &Tensor, maps: &[[usize; 2]], margin: f32) {
        let (cells, anchors) = (maps.iter().map(|[rows, columns]| rows * columns).sum(), || {
            Self::new(maps.iter().copied(), margin)
        });
        beside.buffer("anchors", &[1, cells, 4], || anchors().logit_values(f32::INFINITY));
        beside.buffer("valid_mask", &[1, cells, 1], || anchors().validity());
        beside.store_as("valid_mask", Element::Bool);
    }

    fn logit_values(&self, invalid: f32) -> Vec<f32> {
        self.0.iter().flat_map(|anchor| anchor.unwrap_or([invalid; 4])).collect()
    }

    fn validity(&self) -> Vec<f32> {
        self.0.iter().map(|anchor| anchor.is_some().into()).collect()
    }
}
