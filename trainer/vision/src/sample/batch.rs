//! What a network receives: stacked pixels, and each image's labels.

use crate::{Image, ImageInfo, Normalization, Sample, Size, Target};

/// A batch's pixels, laid out as `[image, row, column, channel]`.
#[derive(Clone, Debug, PartialEq)]
pub enum Pixels {
    /// Bytes whose normalisation is still to be done, best on the device.
    U8(Vec<u8>, Normalization),
    /// Finished values, where bytes cannot hold the result (zero padding after normalising).
    F32(Vec<f32>),
}

impl Pixels {
    /// The finished values.
    pub fn to_f32(&self) -> Vec<f32> {
        let mut values = Vec::new();
        self.write_f32(&mut values);
        values
    }

    /// Replaces `values` with the finished values. Reusing one buffer spares a batch's page faults.
    pub fn write_f32(&self, values: &mut Vec<f32>) {
        values.clear();
        match self {
            Self::F32(finished) => values.extend_from_slice(finished),
            Self::U8(bytes, normalization) => normalization.extend(values, bytes),
        }
    }
}

/// Images of one size, ready for a network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The size of every image, padding included.
    pub size: Size,
    /// The size of each image before the batch padded it at the right and bottom, for a padding
    /// mask. A border that a transform drew, such as `Letterbox`'s, is part of the image.
    pub unpadded_sizes: Vec<Size>,
    /// The images.
    pub pixels: Pixels,
    /// Each image's identity and geometry.
    pub images: Vec<ImageInfo>,
    /// Each image's labels.
    pub targets: Vec<Target>,
}

impl Batch {
    /// A batch of images that were made elsewhere. They are numbered from zero, and unpadded.
    pub fn new(size: Size, pixels: Pixels, targets: Vec<Target>) -> Self {
        let images = (0..targets.len()).map(|i| ImageInfo::new(i as i64, i, size)).collect();
        Self { size, unpadded_sizes: vec![size; targets.len()], pixels, images, targets }
    }

    /// Stacks samples. Smaller ones are padded at the right and bottom with normalised zeros.
    pub fn stack(samples: Vec<Sample>) -> Self {
        let size = Size::enclosing(samples.iter().map(Sample::padded_size));
        let normalization = samples.first().map_or(Normalization::IDENTITY, |s| s.normalization);
        let fits_bytes = |sample: &Sample| {
            let zero_is_a_byte = normalization.shift == [0.0; 3];
            sample.normalization == normalization && (zero_is_a_byte || sample.size() == size)
        };
        let pixels = if samples.iter().all(fits_bytes) {
            let copy = |_: &Sample, bytes: &mut Vec<u8>, row: &[u8]| bytes.extend_from_slice(row);
            Pixels::U8(padded(&samples, size, copy), normalization)
        } else {
            Pixels::F32(padded(&samples, size, |s, values, row| {
                s.normalization.extend(values, row)
            }))
        };
        let unpadded_sizes = samples.iter().map(Sample::size).collect();
        let (images, targets) = samples.into_iter().map(|s| (s.info, s.target)).unzip();
        Self { size, unpadded_sizes, pixels, images, targets }
    }

    /// The picture that the network sees at `index`, or `None` past the end.
    pub fn image(&self, index: usize) -> Option<Image> {
        let length = self.size.area() * 3;
        let bytes = match &self.pixels {
            Pixels::U8(bytes, _) => bytes.chunks(length.max(1)).nth(index)?.to_vec(),
            Pixels::F32(values) => {
                // The normalisation is gone, so the values' own range stands in for it.
                let values = values.chunks(length.max(1)).nth(index)?;
                let low = values.iter().copied().fold(f32::MAX, f32::min);
                let high = values.iter().copied().fold(f32::MIN, f32::max);
                values.iter().map(|value| ((value - low) / (high - low) * 255.0) as u8).collect()
            }
        };
        Image::from_rgb(self.size, bytes)
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.images.len()
    }

    /// Whether there is no image.
    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }
}

/// The samples' rows, as `append` writes them, with zeros out to `size`.
pub(crate) fn padded<T: Copy + Default>(
    samples: &[Sample],
    size: Size,
    append: impl Fn(&Sample, &mut Vec<T>, &[u8]),
) -> Vec<T> {
    let mut values = Vec::with_capacity(samples.len() * size.area() * 3);
    for sample in samples {
        let end = values.len() + size.area() * 3;
        for row in sample.image.rows() {
            let row_end = values.len() + size.width as usize * 3;
            append(sample, &mut values, row);
            values.resize(row_end, T::default());
        }
        values.resize(end, T::default());
    }
    values
}
