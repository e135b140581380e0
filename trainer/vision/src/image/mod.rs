//! Pixels in memory, and image files.

mod border;
pub(crate) mod codec;
pub(crate) mod colours;
mod resize;

use std::sync::Arc;

use multiversion::multiversion;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::border::Bordered;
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
#[derive(Clone)]
pub struct Image {
    size: Size,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Pixels(Arc<Vec<u8>>),
    Bordered(Arc<Bordered>),
}

impl Image {
    /// Wraps interleaved RGB bytes; `None` if their number does not fit `size`, or is zero.
    pub fn from_rgb(size: Size, pixels: Vec<u8>) -> Option<Self> {
        (size.area() > 0 && size.area().checked_mul(3) == Some(pixels.len()))
            .then(|| Self::of(size, pixels))
    }

    fn of(size: Size, pixels: Vec<u8>) -> Self {
        Self { size, content: Content::Pixels(pixels.into()) }
    }

    /// The width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The interleaved RGB bytes.
    pub fn pixels(&self) -> &[u8] {
        match &self.content {
            Content::Pixels(pixels) => pixels,
            Content::Bordered(bordered) => bordered.drawn(self.size).pixels(),
        }
    }

    /// The interleaved RGB bytes, copied first if a clone shares them.
    pub fn pixels_mut(&mut self) -> &mut [u8] {
        self.draw_border();
        match &mut self.content {
            Content::Pixels(pixels) => Arc::make_mut(pixels).as_mut_slice(),
            Content::Bordered(_) => unreachable!("a drawn image has pixels"),
        }
    }

    /// An image of one colour.
    pub fn filled(size: Size, color: [u8; 3]) -> Result<Self> {
        check_canvas(size).map(|()| Self::canvas(size, color))
    }

    fn canvas(size: Size, color: [u8; 3]) -> Self {
        let pixels = match color {
            [0, 0, 0] => vec![0; size.area() * 3],
            _ => color.repeat(size.area()),
        };
        Self::of(size, pixels)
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
        let (pixels, pasted) = (self.pixels_mut(), other.pixels());
        for row in rows {
            let to = row as usize * stride + columns.start as usize * 3;
            let from = (row - y) as usize * other_stride + (columns.start - x) as usize * 3;
            pixels[to..to + length].copy_from_slice(&pasted[from..from + length]);
        }
    }

    /// Left and right swapped.
    pub(crate) fn mirrored(&self) -> Self {
        if let Content::Bordered(bordered) = &self.content {
            return bordered.mirrored(self.size);
        }
        let mut pixels = Vec::with_capacity(self.pixels().len());
        self.rows().for_each(|row| push_mirrored(&mut pixels, row));
        Self::of(self.size, pixels)
    }

    /// Top and bottom swapped.
    pub(crate) fn upside_down(&self) -> Self {
        Self::of(self.size, self.rows().rev().collect::<Vec<_>>().concat())
    }

    /// Rows and columns swapped.
    pub(crate) fn transposed(&self) -> Self {
        let (pixels, width) = (self.pixels().as_chunks::<3>().0, self.size.width as usize);
        let column = |x: usize| pixels[x..].iter().step_by(width).copied();
        let columns: Vec<[u8; 3]> = (0..width).flat_map(column).collect();
        Self::of(self.size.transposed(), columns.into_flattened())
    }

    pub(crate) fn rows(&self) -> std::slice::ChunksExact<'_, u8> {
        self.pixels().chunks_exact(self.stride())
    }

    pub(crate) fn rgb_mut(&mut self) -> &mut [[u8; 3]] {
        self.pixels_mut().as_chunks_mut().0
    }

    fn stride(&self) -> usize {
        self.size.width as usize * 3
    }
}

fn check_canvas(size: Size) -> Result<()> {
    if (1..=MAX_CANVAS_PIXELS).contains(&size.area()) {
        return Ok(());
    }
    Err(Error::Unsuitable(format!(
        "cannot make an image of {size}: it must have 1 to {MAX_CANVAS_PIXELS} pixels"
    )))
}

/// Reverses the bytes, and then each pixel's back. Unlike one loop over pixels, both vectorise.
#[multiversion(targets("x86_64+avx2"))]
fn push_mirrored(pixels: &mut Vec<u8>, row: &[u8]) {
    let start = pixels.len();
    pixels.extend_from_slice(row);
    pixels[start..].reverse();
    for pixel in pixels[start..].as_chunks_mut::<3>().0 {
        *pixel = [pixel[2], pixel[1], pixel[0]];
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size && self.pixels() == other.pixels()
    }
}

impl Eq for Image {}

impl std::fmt::Debug for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Image({})", self.size)
    }
}
