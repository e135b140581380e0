//! What a config's `auto` is derived from.

use railkit_predict::Tiling;
use railkit_vision::Size;
use railkit_vision::dataset::Exif;
use serde::Deserialize;
use serde_json::Value;

use super::statistics::DataStatistics;
use super::symmetry::Symmetry;

/// What a run's data, ranks, weights and checkpoint tell about its config.
pub struct Facts {
    pub statistics: DataStatistics,
    pub ranks: usize,
    /// The number of classes, which beats the config's.
    pub classes: Option<usize>,
    /// What a classifier's loss adds to each logit, for the sake of rare classes.
    pub logit_offsets: Vec<f64>,
    /// How many detections cover the most crowded image.
    pub detections: Option<usize>,
    /// How the labels showed that EXIF tags are to be treated.
    pub exif: Option<Exif>,
    /// Whether the split of a resumed run has copies of an image on both sides.
    pub overlaps: bool,
    /// The input size at which given weights were trained, which beats a derived one.
    pub trained_at: Option<Size>,
    /// How given weights cut large images, which beats what the data says.
    pub trained_tiling: Option<Option<Tiling>>,
    /// The moves that leave the labels right, if the config asks.
    pub symmetry: Symmetry,
    pub resumed: Option<ResumedRun>,
}

/// What a resumed run has derived is not derived again.
pub struct ResumedRun {
    /// The config in its checkpoint, or null.
    pub config: Value,
    pub total_batch_size: usize,
    pub ranks: usize,
}

impl Facts {
    /// Nothing but the statistics of the data, for a single process.
    pub fn new(statistics: DataStatistics) -> Self {
        Self {
            statistics,
            ranks: 1,
            classes: None,
            logit_offsets: Vec::new(),
            detections: None,
            exif: None,
            overlaps: false,
            trained_at: None,
            trained_tiling: None,
            symmetry: Symmetry::default(),
            resumed: None,
        }
    }

    pub(super) fn resumed_value(&self, key: &str) -> Option<&Value> {
        self.resumed.as_ref()?.config.pointer(&format!("/{}", key.replace('.', "/")))
    }

    pub(super) fn resumed_size(&self) -> Option<Size> {
        let [height, width] =
            Deserialize::deserialize(self.resumed_value("eval_spatial_size")?).ok()?;
        Some(Size::new(width, height))
    }
}
