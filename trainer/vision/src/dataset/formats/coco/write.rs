//! Writing a data set as a COCO file.

use std::path::Path;

use serde_json::json;

use crate::dataset::Record;
use crate::{Dataset, Error, Result, Size};

impl Dataset {
    /// Writes the boxes as a COCO file. `file_name`s are relative to `img_folder` if they lie in it.
    pub(crate) fn write_coco(&self, ann_file: &Path, img_folder: &Path) -> Result<()> {
        let image = |record: &Record| {
            let name =
                record.path.strip_prefix(img_folder).unwrap_or(&record.path).to_string_lossy();
            let Size { width, height } = record.size.unwrap_or_default();
            json!({"id": record.written_id(), "file_name": name, "width": width, "height": height})
        };
        let objects =
            self.records.iter().flat_map(|r| r.annotations.iter().map(|a| (r.written_id(), a)));
        let annotations = objects.zip(1..).map(|((image, object), id)| {
            json!({
                "id": id, "image_id": image, "category_id": self.categories[object.class].id,
                "bbox": object.bbox, "area": object.area, "iscrowd": u8::from(object.crowd),
            })
        });
        let file = json!({
            "info": {},
            "images": self.records.iter().map(image).collect::<Vec<_>>(),
            "annotations": annotations.collect::<Vec<_>>(),
            "categories": self.categories,
        });
        std::fs::write(ann_file, file.to_string()).map_err(|cause| Error::file(ann_file, cause))
    }
}
