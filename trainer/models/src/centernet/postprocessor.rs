use railkit_kernels::ops::{CenterGrid, Dims, Peaks};
use railkit_nn::{Element, Tensor};
use railkit_vision::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::{Decoded, Postprocessor, Result};

/// Makes the least difference between two logits larger than any logit.
const STEEP: f32 = 1e9;

/// Takes the highest peaks of CenterNet's heat maps as detections.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CenterNetPostprocessor {
    /// The most detections per image.
    pub num_top_queries: usize,
    /// Detections need a higher score than this.
    pub score_threshold: f32,
    /// A box goes if it overlaps a better one of its class by more than this; 1 keeps all. Large
    /// objects have broad hills with several peaks, which this merges.
    pub nms_iou: f32,
}

impl Default for CenterNetPostprocessor {
    fn default() -> Self {
        Self { num_top_queries: 100, score_threshold: 0.0, nms_iou: 0.6 }
    }
}

/// The boxes, scores and labels of the `count` highest peaks, by one fused kernel.
fn peaks(grid: CenterGrid, logits: &Tensor, sides: &Tensor, count: usize) -> [Tensor; 3] {
    let (images, sides) = (grid.dims.n, sides.cast(logits.element()));
    let result = [(&[images, count, Peaks::ROW][..], Element::Float)];
    let [rows] = logits.kernel("peaks", &[&sides], result, move |device, inputs, [output]| {
        Ok(device.run(Peaks { grid, logits: inputs[0], sides: inputs[1], count, output })?)
    });
    let (corners, numbers) = ([images, count, 4], [images, count]);
    let results =
        [(&corners[..], Element::Float), (&numbers, Element::Float), (&numbers, Element::Index)];
    rows.on_host("columns", &[], results, |inputs| {
        let rows = inputs[0].chunks(Peaks::ROW);
        Ok([0..4, 5..6, 4..5]
            .map(|columns| rows.clone().flat_map(|row| &row[columns.clone()]).copied().collect()))
    })
}

/// The same by its plain definition.
fn plain_peaks(grid: CenterGrid, logits: &Tensor, sides: &Tensor, count: usize) -> [Tensor; 3] {
    let Dims { h, w, c, .. } = grid.dims;
    let heat = logits.eq(logits.max_pool(3, 1, 1)).where_cond(logits.sigmoid(), 0.0);
    let (scores, indices) = heat.flatten(1, 3).topk(count.min(h * w * c));
    let cells = (&indices / c as f32).cast(Element::Index);
    let labels = (indices - &cells * c as f32).cast(Element::Index);

    let middles = logits.constant(&[1, h * w, 4], middles(grid));
    let outwards = logits.constant(&[4], outwards(grid));
    let boxes = middles.gather(1, &cells) + sides.flatten(1, 2).gather(1, &cells).exp() * outwards;
    [boxes, scores, labels]
}

/// The middle of each cell, as a box without an area.
fn middles(grid: CenterGrid) -> Vec<f32> {
    let Dims { h, w, .. } = grid.dims;
    let middle = |cell: usize| {
        [cell % w, cell / w, cell % w, cell / w].map(|at| (at as f32 + 0.5) * grid.stride)
    };
    (0..h * w).flat_map(middle).collect()
}

/// The way from a cell's middle to each edge of its box, for a side of zero.
fn outwards(grid: CenterGrid) -> [f32; 4] {
    [-grid.unit, -grid.unit, grid.unit, grid.unit]
}

impl Postprocessor for CenterNetPostprocessor {
    fn decode(&self, outputs: &[Tensor], size: Size) -> Result<Decoded> {
        let grid = super::grid("CenterNetPostprocessor", outputs, size)?;
        let find = if outputs[0].is_exporting() { plain_peaks } else { peaks };
        let [boxes, scores, labels] = find(grid, &outputs[0], &outputs[1], self.num_top_queries);
        let scores = scores.suppress_overlaps(
            &boxes,
            (&labels, grid.dims.c),
            self.nms_iou,
            self.score_threshold,
        );
        Ok(Decoded::Detections { boxes, scores, labels })
    }

    fn candidates(&self, outputs: &[Tensor], size: Size) -> Result<Option<[Tensor; 2]>> {
        let grid = super::grid("CenterNetPostprocessor", outputs, size)?;
        let (logits, sides) = (&outputs[0], &outputs[1]);
        // A cell below its highest neighbour, however slightly, sinks to a score of zero.
        let sunk = logits + (logits - logits.max_pool(3, 1, 1)) * STEEP;
        let middles = sides.constant(&[1, grid.dims.h, grid.dims.w, 4], middles(grid));
        let boxes = sides.exp() * sides.constant(&[1, 1, 1, 4], outwards(grid)) + middles;
        Ok(Some([boxes, sunk.sigmoid()].map(|maps| maps.flatten(1, 2))))
    }

    fn check(&self) -> Result<()> {
        within("num_top_queries", self.num_top_queries, 1..=10_000)?;
        within("score_threshold", self.score_threshold, 0.0..=1.0)?;
        within("nms_iou", self.nms_iou, 0.0..=1.0)
    }
}
