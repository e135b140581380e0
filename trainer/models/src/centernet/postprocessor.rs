use railkit_kernels::ops::{CenterGrid, Dims, Peaks};
use railkit_nn::{Element, Tensor};
use railkit_vision::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::voting::vote;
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
    /// Whether a peak's box is the mean of the nine around it, and loses score where they disagree.
    /// That ranks well-placed boxes first.
    pub box_voting: bool,
}

impl Default for CenterNetPostprocessor {
    fn default() -> Self {
        Self { num_top_queries: 100, score_threshold: 0.0, nms_iou: 0.6, box_voting: false }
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

/// The cells, scores and labels of the same peaks.
fn peak_cells(grid: CenterGrid, logits: &Tensor, sides: &Tensor, count: usize) -> [Tensor; 3] {
    let Dims { h, w, c, .. } = grid.dims;
    if logits.is_exporting() {
        let heat = logits.eq(logits.max_pool(3, 1, 1)).where_cond(logits.sigmoid(), 0.0);
        let (scores, indices) = heat.flatten(1, 3).topk(count.min(h * w * c));
        let cells = (&indices / c as f32).cast(Element::Index);
        let labels = (indices - &cells * c as f32).cast(Element::Index);
        return [cells, scores, labels];
    }
    // The kernel names no cells, but with equal sides a box lies evenly around its cell.
    let [boxes, scores, labels] = peaks(grid, logits, &sides.full(sides.shape(), 0.0), count);
    let [cells] = boxes.on_host("cells", &[], [(scores.shape(), Element::Index)], move |inputs| {
        let place = |near: f32, far: f32| ((near + far) / 2.0 / grid.stride).floor();
        let cell = |&[x0, y0, x1, y1]: &[f32; 4]| place(y0, y1) * w as f32 + place(x0, x1);
        Ok([inputs[0].as_chunks().0.iter().map(cell).collect()])
    });
    [cells, scores, labels]
}

impl CenterNetPostprocessor {
    /// Each cell's box, as `[images, rows, columns, 4]`, and with voting the factor on its scores.
    fn cell_boxes(
        &self,
        grid: CenterGrid,
        logits: &Tensor,
        sides: &Tensor,
    ) -> (Tensor, Option<Tensor>) {
        let Dims { h, w, .. } = grid.dims;
        let middle = |cell: usize| {
            [cell % w, cell / w, cell % w, cell / w].map(|at| (at as f32 + 0.5) * grid.stride)
        };
        let middles = sides.constant(&[1, h, w, 4], Vec::from_iter((0..h * w).flat_map(middle)));
        let outwards =
            sides.constant(&[1, 1, 1, 4], [-grid.unit, -grid.unit, grid.unit, grid.unit]);
        let boxes = sides.cast(Element::Float).exp() * outwards + middles;
        if !self.box_voting {
            return (boxes, None);
        }
        let [boxes, agreement] = vote(&boxes, logits);
        (boxes, Some(agreement))
    }
}

impl Postprocessor for CenterNetPostprocessor {
    fn decode(&self, outputs: &[Tensor], size: Size) -> Result<Decoded> {
        let grid = super::grid("CenterNetPostprocessor", outputs, size)?;
        let (logits, sides, count) = (&outputs[0], &outputs[1], self.num_top_queries);
        let [boxes, scores, labels] = if self.box_voting || logits.is_exporting() {
            let [cells, scores, labels] = peak_cells(grid, logits, sides, count);
            let (boxes, agreement) = self.cell_boxes(grid, logits, sides);
            let at_peaks = |maps: Tensor| maps.flatten(1, 2).gather(1, &cells);
            let rated = agreement.map(|factor| &scores * at_peaks(factor).squeeze(-1));
            [at_peaks(boxes), rated.unwrap_or(scores), labels]
        } else {
            peaks(grid, logits, sides, count)
        };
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
        let logits = &outputs[0];
        // A cell below its highest neighbour, however slightly, sinks to a score of zero.
        let scores = (logits + (logits - logits.max_pool(3, 1, 1)) * STEEP).sigmoid();
        let (boxes, agreement) = self.cell_boxes(grid, logits, &outputs[1]);
        let rated = agreement.map(|factor| &scores * factor);
        Ok(Some([boxes, rated.unwrap_or(scores)].map(|maps| maps.flatten(1, 2))))
    }

    fn check(&self) -> Result<()> {
        within("num_top_queries", self.num_top_queries, 1..=10_000)?;
        within("score_threshold", self.score_threshold, 0.0..=1.0)?;
        within("nms_iou", self.nms_iou, 0.0..=1.0)
    }
}
