//! Pixels in memory, and image files.

pub(crate) mod codec;

use std::sync::Arc;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most pixels that a transform may produce.
const MAX_CANVAS_PIXELS: usize = 1 << 30;

/// How pixels are computed when an image changes size. All but `nearest` antialias when shrinking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest pixel.
    Nearest,
    /// A triangle filter.
    #[default]
    Bilinear,
    /// A Catmull-Rom filter.
    Bicubic,
    /// The mean of the covered pixels.
    Area,
    /// A Lanczos filter of three lobes.
    Lanczos,
}

/// An image's extent in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Size {
    /// The number of columns.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
}

impl Size {
    /// A size from its width and height.
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    /// The number of pixels.
    pub const fn area(self) -> usize {
        self.width as usize * self.height as usize
    }

    /// Width and height swapped.
    pub(crate) const fn transposed(self) -> Self {
        Self::new(self.height, self.width)
    }

    /// The smallest size that holds each of `sizes`.
    pub(crate) fn enclosing(sizes: impl IntoIterator<Item = Self>) -> Self {
        let larger = |a: Self, b: Self| Self::new(a.width.max(b.width), a.height.max(b.height));
        sizes.into_iter().fold(Self::default(), larger)
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// An 8-bit RGB image, row by row. Clones share their pixels until one of them writes.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    size: Size,
    pixels: Arc<Vec<u8>>,
}

impl Image {
    /// Wraps interleaved RGB bytes; `None` if their number does not fit `size`, or is zero.
    pub fn from_rgb(size: Size, pixels: Vec<u8>) -> Option<Self> {
        (size.area() > 0 && size.area().checked_mul(3) == Some(pixels.len()))
            .then(|| Self { size, pixels: Arc::new(pixels) })
    }

    /// The width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The interleaved RGB bytes.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The interleaved RGB bytes, copied first if a clone shares them.
    pub fn pixels_mut(&mut self) -> &mut [u8] {
        Arc::make_mut(&mut self.pixels).as_mut_slice()
    }

    /// An image of one colour.
    pub fn filled(size: Size, color: [u8; 3]) -> Result<Self> {
        if !(1..=MAX_CANVAS_PIXELS).contains(&size.area()) {
            return Err(Error::Unsuitable(format!(
                "cannot make an image of {size}: it must have 1 to {MAX_CANVAS_PIXELS} pixels"
            )));
        }
        let pixels = match color {
            [0, 0, 0] => vec![0; size.area() * 3],
            _ => color.repeat(size.area()),
        };
        Ok(Self { size, pixels: Arc::new(pixels) })
    }

    /// The image stretched to `size`.
    pub fn resized(&self, size: Size, interpolation: Interpolation) -> Result<Self> {
        if size == self.size {
            return Ok(self.clone());
        }
        let options = ResizeOptions::new().resize_alg(match interpolation {
            Interpolation::Nearest => ResizeAlg::Nearest,
            Interpolation::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
            Interpolation::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
            Interpolation::Area => ResizeAlg::Convolution(FilterType::Box),
            Interpolation::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        });
        let mut resized = Self::filled(size, [0; 3])?;
        let mut resize = || -> Result<(), Box<dyn std::error::Error>> {
            let Size { width, height } = self.size;
            let from = TypedImageRef::<U8x3>::from_buffer(width, height, &self.pixels)?;
            let mut to = TypedImage::from_buffer(size.width, size.height, resized.pixels_mut())?;
            // The resizer keeps its scratch rows, so each thread reuses one.
            thread_local!(static RESIZER: std::cell::RefCell<Resizer> = Resizer::new().into());
            Ok(RESIZER.with_borrow_mut(|resizer| resizer.resize_typed(&from, &mut to, &options))?)
        };
        resize().map_err(|cause| Error::Unsuitable(format!("cannot resize to {size}: {cause}")))?;
        Ok(resized)
    }

    /// Copies `other` so that its top left corner lands on `[x, y]`. What falls outside is lost.
    pub fn paste(&mut self, other: &Self, [x, y]: [i64; 2]) {
        let overlap = |at: i64, length: u32, room: u32| {
            let end = at.saturating_add(length.into()).clamp(0, room.into());
            at.clamp(0, room.into())..end
        };
        let columns = overlap(x, other.size.width, self.size.width);
        let rows = overlap(y, other.size.height, self.size.height);
        if columns.is_empty() {
            return;
        }
        let (stride, other_stride) = (self.stride(), other.stride());
        let length = (columns.end - columns.start) as usize * 3;
        let pixels = self.pixels_mut();
        for row in rows {
            let to = row as usize * stride + columns.start as usize * 3;
            let from = (row - y) as usize * other_stride + (columns.start - x) as usize * 3;
            pixels[to..to + length].copy_from_slice(&other.pixels[from..from + length]);
        }
    }

    /// Left and right swapped.
    pub(crate) fn mirrored(&self) -> Self {
        let mut pixels = vec![0; self.pixels.len()];
        for (to, from) in pixels.chunks_exact_mut(self.stride()).zip(self.rows()) {
            let (to, from) = (to.as_chunks_mut::<3>().0, from.as_chunks::<3>().0);
            to.iter_mut().zip(from.iter().rev()).for_each(|(to, from)| *to = *from);
        }
        Self { size: self.size, pixels: Arc::new(pixels) }
    }

    /// Top and bottom swapped.
    pub(crate) fn upside_down(&self) -> Self {
        Self { size: self.size, pixels: Arc::new(self.rows().rev().collect::<Vec<_>>().concat()) }
    }

    pub(crate) fn rows(&self) -> std::slice::ChunksExact<'_, u8> {
        self.pixels.chunks_exact(self.stride())
    }

    pub(crate) fn rgb_mut(&mut self) -> &mut [[u8; 3]] {
        self.pixels_mut().as_chunks_mut().0
    }

    fn stride(&self) -> usize {
        self.size.width as usize * 3
    }
}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Image({})", self.size)
    }
}
