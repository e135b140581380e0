//! Predictions as data sets that stand alone: YOLO text beside the images, and crops in class folders.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use railkit_vision::dataset::{Exif, Record};
use railkit_vision::{BBox, Category, Detection, Size};

use super::super::answer::Answer;
use super::super::input::Picture;
use super::ledger::Ledger;
use super::partial_file::save;
use crate::console::shown;

/// High, since a model may be trained on these files.
const JPEG_QUALITY: u8 = 95;
/// Leaves room for a frame's number, a crop's and an extension within the usual 255 bytes.
const MAX_NAME_BYTES: usize = 200;

/// `text` as one visible file name that every system takes, and that is not yet `taken` in any case.
pub(in super::super) fn portable_name(text: &str, taken: &mut HashSet<String>) -> String {
    // `@` sets off the number of a frame.
    let is_reserved = |letter: char| letter.is_control() || r#"/\:*?"<>|@"#.contains(letter);
    let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
    let plain = text.trim_matches(['.', ' ']).replace(is_reserved, "_");
    let (mut name, mut number) = (plain.clone(), taken.len());
    while name.is_empty() || !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{plain}-{number}");
    }
    name
}

/// Ultralytics' layout: `data.yaml`, `images/` and `labels/`.
pub(super) struct YoloFolder(pub PathBuf);

impl YoloFolder {
    pub fn save_classes(&self, categories: &[Category], ledger: &Ledger) -> Result<()> {
        let mut settings = "train: images\nval: images\nnames:\n".to_owned();
        for (index, class) in categories.iter().enumerate() {
            writeln!(settings, "  {index}: {}", serde_json::to_string(&class.name)?)?;
        }
        save(&self.0.join("data.yaml"), settings.as_bytes(), Some(ledger))
    }

    /// An image in which nothing was found gets an empty label file.
    pub fn add(&self, picture: &Picture, found: &[Detection], ledger: &Ledger) -> Result<()> {
        let (mut lines, Size { width, height }) = (String::new(), picture.image.size());
        for Detection { bbox, class, .. } in found {
            let [across, down] = [width, height].map(|side| side as f32);
            let ([x, y], [w, h]) = (bbox.center(), [bbox.width(), bbox.height()]);
            let [x, y, w, h] = [x / across, y / down, w / across, h / down];
            writeln!(lines, "{class} {x:.6} {y:.6} {w:.6} {h:.6}")?;
        }
        let labels = self.0.join("labels").join(format!("{}.txt", picture.stem()));
        save_whole(picture, &self.0.join("images"), ledger)?;
        save(&labels, lines.as_bytes(), Some(ledger))
    }
}

/// A folder for each class, with a detector's objects, or with the images that a classifier put there.
pub(super) struct CropFolders(Vec<PathBuf>);

impl CropFolders {
    pub fn new(root: &Path, categories: &[Category]) -> Self {
        let mut taken = HashSet::new();
        Self(categories.iter().map(|it| root.join(portable_name(&it.name, &mut taken))).collect())
    }

    pub fn add(&self, picture: &Picture, answer: &Answer, ledger: &Ledger) -> Result<()> {
        if let Some((class, _)) = answer.best_class() {
            return save_whole(picture, &self.0[class], ledger);
        }
        for (one, number) in answer.objects().iter().zip(1..) {
            let BBox { x0, y0, x1, y1 } = one.bbox;
            let side = |from: f32, to: f32| ((to.ceil() - from.floor()) as u32).max(1);
            let size = Size::new(side(x0, x1), side(y0, y1));
            let crop = picture.image.window([x0 as i64, y0 as i64], size, [0; 3])?;
            let path = self.0[one.class].join(format!("{}_{number}.jpg", picture.stem()));
            save(&path, &crop.to_jpeg_with_quality(JPEG_QUALITY)?, Some(ledger))?;
        }
        Ok(())
    }
}

/// Copies the image's file, or encodes the picture where that file would show another.
fn save_whole(picture: &Picture, folder: &Path, ledger: &Ledger) -> Result<()> {
    let (path, record) = (&picture.input.path, picture.input.record.as_ref());
    let is_as_stored =
        picture.frame.is_none() && record.and_then(Record::exif) != Some(Exif::Ignore);
    let (extension, bytes) = match path.extension().filter(|_| is_as_stored) {
        Some(own) => {
            (own, std::fs::read(path).with_context(|| format!("cannot read {}", shown(path)))?)
        }
        None => ("jpg".as_ref(), picture.image.to_jpeg_with_quality(JPEG_QUALITY)?),
    };
    save(&folder.join(picture.stem()).with_added_extension(extension), &bytes, Some(ledger))
}
