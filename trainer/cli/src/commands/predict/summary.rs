//! The last line of `predict`, and its exit status.

use std::io::Write;

use anyhow::{Result, ensure};
use railkit_vision::dataset::path_as_text;
use serde_json::json;

use super::job::Ending;
use super::output::{Output, Tally};
use crate::console::{counted, printable_json, shown, stdout};
use crate::training::Interrupted;

pub(super) struct Summary<'a> {
    pub output: &'a Output<'a>,
    /// The number of images and videos that were asked for.
    pub inputs: usize,
    pub threshold: Option<f32>,
    pub tally: Tally,
    pub ending: Ending,
}

impl Summary<'_> {
    pub fn report(self, as_json: bool) -> Result<()> {
        let text = if as_json { printable_json(&self.to_json()?) } else { self.to_line() };
        let printed = writeln!(stdout(), "{text}");
        let (all, Tally { failed, unsaved, .. }) = (counted(self.inputs, "file"), &self.tally);
        match self.ending {
            Ending::Interrupted => {
                tracing::warn!("stopped after {}, of {all}", pictures(&self.tally));
                Err(Interrupted.into())
            }
            Ending::ModelFailed(error) => Err(error),
            Ending::Finished => {
                ensure!(failed.is_empty(), "results are missing for {} of {all}", failed.len());
                ensure!(*unsaved == 0, "{} could not be saved", counted(*unsaved, "file"));
                Ok(printed?)
            }
        }
    }

    fn to_line(&self) -> String {
        let threshold = self.threshold.map(|least| format!(" at a threshold of {least:.3}"));
        format!(
            "{} in {}{}: {}",
            counted(self.tally.predictions, "prediction"),
            pictures(&self.tally),
            threshold.unwrap_or_default(),
            shown(self.output.results_file())
        )
    }

    fn to_json(&self) -> Result<String> {
        let mut summary = serde_json::to_value(&self.tally)?;
        summary["threshold"] = json!(self.threshold);
        summary["finished"] = json!(matches!(self.ending, Ending::Finished));
        for (key, path) in [
            ("results", Some(self.output.results_file())),
            ("coco", self.output.coco_file()),
            ("yolo", self.output.yolo_folder()),
            ("crops", self.output.crops_folder()),
        ] {
            summary[key] = json!(path.as_deref().map(path_as_text));
        }
        Ok(serde_json::to_string_pretty(&summary)?)
    }
}

fn pictures(&Tally { images, frames, .. }: &Tally) -> String {
    match (images, frames) {
        (_, 0) => counted(images, "image"),
        (0, _) => counted(frames, "frame"),
        _ => format!("{} and {}", counted(images, "image"), counted(frames, "frame")),
    }
}
