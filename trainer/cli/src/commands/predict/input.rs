//! A file to predict on, and the pictures that come out of it.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use railkit_vision::dataset::Record;
use railkit_vision::{BBox, Image, Mapping, Size};
use serde_json::Value;

use super::video::{self, Frame};
use crate::console::shown;

/// An image or a video.
pub(super) struct Input {
    pub path: PathBuf,
    /// The path within the folder that was named, or the file's name; the whole path where that is not unique.
    pub name: String,
    /// Where its copy with the results goes.
    pub drawn: PathBuf,
    /// Names its label file and its crops. It has no folder and no extension, and no other input has it.
    pub stem: String,
    pub id: i64,
    /// With `--gt`, the image as the labels know it.
    pub record: Option<Record>,
}

/// An image, or one frame of a video.
pub(super) struct Picture<'a> {
    pub input: &'a Input,
    pub frame: Option<Frame>,
    pub image: Image,
}

impl Input {
    pub fn is_video(&self) -> bool {
        video::is_video(&self.path)
    }

    /// Reading a named pipe would wait for a writer.
    pub fn check_is_regular(&self) -> Result<()> {
        let path = &self.path;
        ensure!(path.is_file() || !path.exists(), "{} is no regular file", shown(path));
        Ok(())
    }

    pub fn picture(&self) -> Result<Picture<'_>> {
        self.check_is_regular()?;
        let image = self.record.as_ref().map_or_else(|| Image::open(&self.path), Record::image)?;
        Ok(Picture { input: self, frame: None, image })
    }

    /// The id in results: the labels' own, if there are labels.
    pub fn written_id(&self) -> Value {
        self.record.as_ref().map_or(self.id.into(), Record::written_id)
    }
}

impl Picture<'_> {
    /// The size that results refer to: the labels' own, if there are labels.
    pub fn written_size(&self) -> Size {
        self.input.record.as_ref().and_then(|record| record.size).unwrap_or(self.image.size())
    }

    /// A box in the image as results give it: left, top, width and height.
    pub fn written_box(&self, bbox: BBox) -> [f64; 4] {
        Mapping::stretching(self.image.size(), self.written_size()).bbox(bbox).to_xywh()
    }

    /// The input's stem, with the number of a frame.
    pub fn stem(&self) -> String {
        let stem = &self.input.stem;
        self.frame.map_or_else(|| stem.clone(), |frame| format!("{stem}@{:06}", frame.number))
    }
}
