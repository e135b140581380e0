//! Pixels in memory.

use std::sync::Arc;

/// An image's extent in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
}
