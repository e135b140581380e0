//! One image to predict on.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use railkit_vision::dataset::Record;
use railkit_vision::{Image, Size};

use crate::console::shown;

pub(super) struct Input {
    pub path: PathBuf,
    /// The path within the folder that was named, or the file's name; the whole path where that is not unique.
    pub name: String,
    pub picture: PathBuf,
    pub id: i64,
    /// With `--gt`, the image as the labels know it.
    pub record: Option<Record>,
}

impl Input {
    pub fn image(&self) -> Result<Image> {
        // Reading a named pipe would wait for a writer.
        ensure!(
            self.path.is_file() || !self.path.exists(),
            "{} is no regular file",
            shown(&self.path)
        );
        Ok(self.record.as_ref().map_or_else(|| Image::open(&self.path), Record::image)?)
    }

    /// The size that the labels' boxes refer to.
    pub fn labelled_size(&self) -> Option<Size> {
        self.record.as_ref()?.size
    }
}
