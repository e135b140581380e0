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
        let logit = |it: f32| (it > margin && it < 1.0 - margin).then(|| (it / (1.0 - it)).ln());
        let centres = |cells: usize| {
            Vec::from_iter((0..cells).map(|at| logit((at as f32 + 0.5) / cells as f32)))
        };
        let mut anchors = Vec::new();
        for (level, [rows, columns]) in (0..).zip(maps) {
            let (side, across) = (logit(FINEST_SIDE * 2f32.powi(level)), centres(columns));
            for y in centres(rows) {
                anchors.extend(across.iter().map(|&x| Some([x?, y?, side?, side?])));
            }
        }
        Self(anchors)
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
        let cells = maps.iter().map(|[rows, columns]| rows * columns).sum();
        let anchors = || Self::new(maps.iter().copied(), margin);
        beside.buffer("anchors", &[1, cells, 4], || anchors().logit_values(f32::INFINITY));
        beside.buffer("valid_mask", &[1, cells, 1], || anchors().validity());
        beside.store_as("valid_mask", Element::Bool);
    }

    fn logit_values(&self, invalid: f32) -> Vec<f32> {
        Vec::from_iter(self.0.iter().map(|anchor| anchor.unwrap_or([invalid; 4]))).into_flattened()
    }

    fn validity(&self) -> Vec<f32> {
        self.0.iter().map(|anchor| anchor.is_some().into()).collect()
    }
}
