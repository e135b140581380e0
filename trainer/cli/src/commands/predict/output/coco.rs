//! The detections as a whole COCO file, which a labelling tool or `railkit train` takes as labels.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use railkit_vision::dataset::path_as_text;
use railkit_vision::{Category, Detection, Size};
use serde_json::json;

use super::super::input::Picture;
use super::partial_file::PartialFile;
use super::tally::Failure;

pub(super) struct CocoFile<'a> {
    folder: &'a Path,
    categories: &'a [Category],
    images: List,
    annotations: List,
}

/// The items of a JSON list, on disk, so that the memory stays constant.
struct List {
    text: BufWriter<File>,
    count: usize,
}

impl List {
    fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { text: BufWriter::new(tempfile::tempfile_in(folder)?), count: 0 })
    }

    fn push(&mut self, item: &serde_json::Value) -> io::Result<()> {
        self.count += 1;
        write!(self.text, "{}\n{item}", if self.count > 1 { "," } else { "" })
    }

    fn copy_to(self, file: &mut File) -> io::Result<()> {
        let mut text = self.text.into_inner()?;
        text.rewind().and_then(|()| io::copy(&mut text, file)).map(drop)
    }
}

impl<'a> CocoFile<'a> {
    pub fn new(folder: &'a Path, categories: &'a [Category]) -> io::Result<Self> {
        Ok(Self { folder, categories, images: List::new(folder)?, annotations: List::new(folder)? })
    }

    pub fn add(&mut self, picture: &Picture, found: &[Detection]) -> io::Result<()> {
        let (input, Size { width, height }) = (picture.input, picture.written_size());
        // `file_name` alone would lead to the copy with the boxes drawn on it.
        let (path, folder) = (input.path.canonicalize()?, self.folder.canonicalize()?);
        let original = pathdiff::diff_paths(&path, folder).unwrap_or(path);
        self.images.push(&json!({
            "id": input.written_id(), "file_name": input.name, "width": width, "height": height,
            "original_file": path_as_text(&original),
        }))?;
        found.iter().try_for_each(|one| {
            let bbox = picture.written_box(one.bbox);
            self.annotations.push(&json!({
                "id": self.annotations.count + 1, "image_id": input.written_id(),
                "category_id": self.categories[one.class].id,
                "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": 0, "score": one.score,
            }))
        })
    }

    pub fn save(self, path: &Path, failed: &[Failure]) -> io::Result<()> {
        let info = json!({"description": "predicted by railkit", "failed": failed});
        let mut partial = PartialFile::create(path)?;
        let file = partial.file.as_file_mut();
        let categories = json!(self.categories);
        let head = format!("{{\"categories\":{categories},\n\"images\":[");
        file.write_all(head.as_bytes())?;
        self.images.copy_to(file)?;
        file.write_all(b"],\n\"annotations\":[")?;
        self.annotations.copy_to(file)?;
        file.write_all(format!("],\n\"info\":{info}}}\n").as_bytes())?;
        partial.persist()
    }
}
