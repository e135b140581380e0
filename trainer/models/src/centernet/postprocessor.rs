use railkit_kernels::ops::Peaks;
#[cfg(feature = "onnx")]
use railkit_nn::onnx::{Builder, Maps};
use railkit_nn::{Output, Runner};
use railkit_vision::{BBox, Detection, Predictions, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::{Postprocessor, Result, Staging};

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

impl CenterNetPostprocessor {
    fn detections(&self, rows: &[f32]) -> Vec<Detection> {
        let mut kept: Vec<Detection> = Vec::new();
        for &[x0, y0, x1, y1, class, score] in rows.as_chunks().0 {
            let found = Detection::new(BBox::new(x0, y0, x1, y1), class as usize, score);
            let repeats = |better: &Detection| {
                better.class == found.class && better.bbox.iou(found.bbox) > self.nms_iou
            };
            let finite = [x0, y0, x1, y1].iter().all(|edge| edge.is_finite());
            if score > self.score_threshold
                && finite
                && (self.nms_iou >= 1.0 || !kept.iter().any(repeats))
            {
                kept.push(found);
            }
        }
        kept
    }
}

impl Postprocessor for CenterNetPostprocessor {
    fn decode(
        &self,
        runner: &Runner,
        outputs: &[Output],
        size: Size,
        staging: &mut Staging,
    ) -> Result<Predictions> {
        let sizes: Vec<_> = outputs.iter().map(|output| output.dims).collect();
        let (grid, count) =
            (super::grid("CenterNetPostprocessor", &sizes, size)?, self.num_top_queries);
        let mut rows = staging.take(grid.dims.n * count * Peaks::ROW)?;
        let (logits, sides) = (outputs[0].values, outputs[1].values);
        runner.run(
            "peaks",
            grid.dims,
            Peaks { grid, logits, sides, count, output: rows.reborrow() },
        )?;
        let rows = runner.device().download(rows.into_span())?;
        Ok(Predictions::Detections(
            rows.chunks(count * Peaks::ROW).map(|rows| self.detections(rows)).collect(),
        ))
    }

    #[cfg(feature = "onnx")]
    fn export(&self, graph: &Builder, outputs: &[Maps], size: Size) -> Result<()> {
        let sizes: Vec<_> = outputs.iter().map(|output| output.dims).collect();
        let grid = super::grid("CenterNetPostprocessor", &sizes, size)?;
        self.write_decoding(graph, grid, &outputs[0].name, &outputs[1].name);
        Ok(())
    }

    fn check(&self) -> Result<()> {
        within("num_top_queries", self.num_top_queries, 1..=10_000)?;
        within("score_threshold", self.score_threshold, 0.0..=1.0)?;
        within("nms_iou", self.nms_iou, 0.0..=1.0)
    }
}
