//! Choosing pictures of a data set, and putting them into the page.

use base64::prelude::{BASE64_STANDARD, Engine};
use railkit_vision::dataset::Record;
use railkit_vision::{Interpolation, Size};

/// Some pictures under a heading.
pub(crate) struct Gallery<T> {
    pub title: &'static str,
    pub figures: Vec<T>,
}

pub(crate) struct Picture {
    pub file_name: String,
    /// A data URL.
    pub url: String,
    /// The size that its labels are in.
    pub size: Size,
}

impl Picture {
    /// The record's picture, with no side longer than `side`.
    pub fn new(record: &Record, side: u32) -> Option<Self> {
        let picture = Self::read(record, side);
        picture.inspect_err(|error| tracing::warn!("the report lacks a picture: {error}")).ok()
    }

    fn read(record: &Record, side: u32) -> railkit_vision::Result<Self> {
        let image = record.image()?;
        let (size, real) = (record.size.unwrap_or(image.size()), image.size());
        let side = side.min(real.width.max(real.height));
        let scale = f64::from(side) / f64::from(size.width.max(size.height));
        let scaled = |length: u32| (f64::from(length) * scale).round().max(1.0) as u32;
        let small = Size::new(scaled(size.width), scaled(size.height));
        let jpeg = image.resized(small, Interpolation::default())?.to_jpeg()?;
        Ok(Self {
            file_name: record.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            url: format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg)),
            size,
        })
    }
}

/// Up to `count` indices, spread evenly over `images`.
pub(crate) fn spread(images: usize, count: usize) -> Vec<usize> {
    let count = count.min(images);
    (0..count).map(|index| index * images / count).collect()
}
