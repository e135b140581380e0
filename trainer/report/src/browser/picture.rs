//! Putting pictures into the page, as many as it has room for.

use base64::prelude::{BASE64_STANDARD, Engine};
use railkit_vision::dataset::Record;
use railkit_vision::{Dataset, Interpolation, Size};
use rayon::prelude::*;
use serde::Serialize;

/// With their boxes. This keeps the page small enough to mail, whatever the data set's size.
const MAX_BYTES: usize = 12_000_000;
const MAX_IMAGES: usize = 200;
const JPEG_QUALITY: u8 = 75;
/// Decoded side by side. Few, because a photo can take hundreds of megabytes.
const AT_A_TIME: usize = 8;

/// One image as the page's script gets it.
#[derive(Serialize)]
pub(super) struct Entry<'a, T> {
    /// Its place in the data set.
    pub index: usize,
    name: &'a str,
    /// The size that its labels are in.
    width: u32,
    height: u32,
    /// A data URL. Without one, the boxes are drawn on an empty frame.
    url: Option<String>,
    #[serde(flatten)]
    content: T,
}

/// The first of `order` that fit. `describe` gives an image's content and its picture's longest side.
pub(super) fn embed<'a, T: Serialize + Send>(
    dataset: &Dataset,
    names: &'a [String],
    order: &[usize],
    describe: impl Fn(usize) -> (T, u32) + Sync,
) -> Vec<Entry<'a, T>> {
    let read = |&index: &usize| {
        let (record, (content, side)) = (&dataset.records()[index], describe(index));
        let (size, url, fault) = match picture(record, side) {
            Ok((size, url)) => (Some(size), Some(url), None),
            Err(fault) => (record.size, None, Some(fault)),
        };
        let name = &names[index];
        let entry = |Size { width, height }| Entry { index, name, width, height, url, content };
        (size.filter(|size| size.area() > 0).map(entry), fault)
    };
    let (mut entries, mut faults, mut bytes) = (Vec::new(), Vec::new(), 0);
    for chunk in order[..order.len().min(MAX_IMAGES)].chunks(AT_A_TIME) {
        for (entry, fault) in chunk.par_iter().map(read).collect::<Vec<_>>() {
            faults.extend(fault);
            bytes += serde_json::to_vec(&entry).map_or(0, |json| json.len());
            entries.extend(entry.filter(|_| bytes <= MAX_BYTES));
        }
        if bytes > MAX_BYTES {
            break;
        }
    }
    if let Some(first) = faults.first() {
        tracing::warn!("the report lacks {} of its pictures: {first}", faults.len());
    }
    entries
}

/// The size that the record's labels are in, and its picture with no side longer than `side`.
fn picture(record: &Record, side: u32) -> railkit_vision::Result<(Size, String)> {
    let image = record.image()?;
    let (size, real) = (record.size.unwrap_or(image.size()), image.size());
    let side = side.min(real.width.max(real.height));
    let scale = f64::from(side) / f64::from(size.width.max(size.height));
    let scaled = |length: u32| (f64::from(length) * scale).round().max(1.0) as u32;
    let small = Size::new(scaled(size.width), scaled(size.height));
    let jpeg =
        image.resized(small, Interpolation::default())?.to_jpeg_with_quality(JPEG_QUALITY)?;
    Ok((size, format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg))))
}
