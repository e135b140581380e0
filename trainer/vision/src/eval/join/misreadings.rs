//! Refusing results that mean something other than they seem to.

use std::collections::HashMap;

use super::Join;
use crate::dataset::{ImageIndex, Lookup, are_shares};
use crate::eval::ResultRow;
use crate::{BoxFormat, Result};

/// Another reading of the results is the true one if its AP50 is at least this, and this many times
/// that of the plain reading. Fewer results than this prove nothing.
const MIN_AP50: f64 = 0.1;
const MIN_AP50_RATIO: f64 = 4.0;
const MIN_ROWS: usize = 5;

impl Join<'_> {
    /// Refuses results that score far above their `plain_ap50` when they are read in another way.
    pub(super) fn refuse_misreadings(
        &self,
        classes: &[Option<usize>],
        rows: &[ResultRow],
        plain_ap50: f64,
        class_ids_are_open: bool,
    ) -> Result<()> {
        let bar = (plain_ap50 * MIN_AP50_RATIO).max(MIN_AP50);
        if rows.len() < MIN_ROWS || bar >= 1.0 {
            return Ok(());
        }
        if class_ids_are_open {
            self.refuse_other_class_ids(bar)?;
        }
        self.refuse_other_boxes(rows, bar)?;
        self.refuse_other_image_ids(classes, bar)
    }

    fn refuse_other_class_ids(&self, bar: f64) -> Result<()> {
        if self.results.classes.iter().any(|class| class.name.is_some()) {
            return Ok(());
        }
        let Some((ids, ap50)) = self.best_other_ids() else { return Ok(()) };
        let advice = format!(
            "pass `--class-ids {}`, or `--class-ids labels` to score each `category_id` as it is",
            ids.word()
        );
        self.refuse_from(bar, ap50, ids.meaning(), &advice)
    }

    fn refuse_other_boxes(&self, rows: &[ResultRow], bar: f64) -> Result<()> {
        let sizes: HashMap<_, _> = self.truth.records().iter().map(|r| (r.id, r.size)).collect();
        let in_shares = rows.iter().all(|row| are_shares(&row.bbox));
        let unit = if in_shares { "shares of the image" } else { "pixels" };
        let advice = "write `bbox` as [left, top, width, height] in pixels";
        for format in BoxFormat::ALL.into_iter().filter(|&f| in_shares || f != BoxFormat::Xywh) {
            let reread = |row: &ResultRow| {
                let size = sizes[&row.image_id].filter(|_| in_shares);
                let scale = size.map_or([1.0; 2], |size| [size.width, size.height].map(f64::from));
                let numbers = std::array::from_fn(|i| row.bbox[i] * scale[i % 2]);
                ResultRow { bbox: format.to_xywh(numbers), ..*row }
            };
            let ap50 = self.ap50_of(&rows.iter().map(reread).collect::<Vec<_>>());
            self.refuse_from(bar, ap50, &format!("give {} in {unit}", format.meaning()), advice)?;
        }
        Ok(())
    }

    fn refuse_other_image_ids(&self, classes: &[Option<usize>], bar: f64) -> Result<()> {
        if self.results.images.iter().any(|image| image.name.is_some()) {
            return Ok(());
        }
        let index = ImageIndex::new(self.truth);
        let record = |id: Option<i64>| match index.by_stem(&id?.to_string()) {
            Lookup::Found { record, .. } => Some(record),
            _ => None,
        };
        let records: Vec<_> = self.results.images.iter().map(|image| record(image.id)).collect();
        let ap50 = self.ap50_of(&self.rows(classes, &records));
        let reading = "have the number in the file's name as `image_id`";
        self.refuse_from(bar, ap50, reading, "give each row its `file_name`")
    }

    /// Refuses the results if the `ap50` of another `reading` reaches `bar`.
    fn refuse_from(&self, bar: f64, ap50: f64, reading: &str, advice: &str) -> Result<()> {
        if ap50 < bar {
            return Ok(());
        }
        Err(self.refusal(format!(
            "the results fit the labels far better (AP50 {ap50:.2}) if they {reading}; {advice}"
        )))
    }
}
