use std::fmt;

use super::Check;
use crate::Result;

/// The size of a batch of feature maps, stored with channels innermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dims {
    /// Images.
    pub n: usize,
    /// Rows.
    pub h: usize,
    /// Columns.
    pub w: usize,
    /// Channels.
    pub c: usize,
}

impl Dims {
    /// Images, rows, columns, channels.
    pub const fn new(n: usize, h: usize, w: usize, c: usize) -> Self {
        Self { n, h, w, c }
    }

    /// The number of pixels in the batch.
    pub const fn pixels(&self) -> usize {
        self.n * self.h * self.w
    }

    /// The number of elements in the batch.
    pub const fn elements(&self) -> usize {
        self.pixels() * self.c
    }

    /// The index of a pixel.
    pub(crate) const fn pixel(&self, n: usize, y: usize, x: usize) -> usize {
        (n * self.h + y) * self.w + x
    }

    /// Image, row and column of every pixel, in storage order.
    pub(crate) fn positions(self) -> impl Iterator<Item = (usize, usize, usize)> {
        (0..self.pixels()).map(move |i| (i / (self.h * self.w), i / self.w % self.h, i % self.w))
    }
}

impl fmt::Display for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}x{}", self.n, self.h, self.w, self.c)
    }
}

impl Check {
    /// The number of elements in `dims`, which must be neither zero nor absurd.
    pub(crate) fn dims(&self, dims: Dims) -> Result<usize> {
        let len = [dims.n, dims.h, dims.w, dims.c].into_iter().fold(1, usize::saturating_mul);
        self.that((1..usize::MAX >> 8).contains(&len), || format!("{dims} is empty or too large"))?;
        Ok(len)
    }
}

/// A square window that slides over a padded feature map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Window {
    /// The length of a side.
    pub size: usize,
    /// The step between two positions.
    pub stride: usize,
    /// Rows and columns added on each side; less than `size`.
    pub padding: usize,
}

impl Window {
    /// Side, step and padding.
    pub const fn new(size: usize, stride: usize, padding: usize) -> Self {
        Self { size, stride, padding }
    }

    /// The dimensions with one pixel per position; empty if the window does not fit.
    pub fn output(&self, input: Dims) -> Dims {
        let positions = |len: usize| {
            let room = len.saturating_add(self.padding.saturating_mul(2)).checked_sub(self.size);
            room.and_then(|room| room.checked_div(self.stride)).map_or(0, |steps| steps + 1)
        };
        Dims { h: positions(input.h), w: positions(input.w), ..input }
    }

    /// Each tap of the window at an output position, with the input pixel under it.
    pub(crate) fn taps(
        self,
        input: Dims,
        (n, y, x): (usize, usize, usize),
    ) -> impl Iterator<Item = (usize, usize)> {
        (0..self.size * self.size).filter_map(move |tap| {
            let y = (y * self.stride + tap / self.size).checked_sub(self.padding)?;
            let x = (x * self.stride + tap % self.size).checked_sub(self.padding)?;
            (y < input.h && x < input.w).then(|| (tap, input.pixel(n, y, x)))
        })
    }

    /// Returns the number of elements in the output.
    pub(crate) fn check(&self, check: &Check, input: Dims) -> Result<usize> {
        check.dims(input)?;
        let output = self.output(input);
        let sane = self.padding < self.size && self.size.max(self.stride) <= 1024;
        check.that(sane && output.h > 0 && output.w > 0, || {
            format!("{self:?} does not fit an input of {input}")
        })?;
        check.dims(output)
    }
}

/// The geometry of a convolution. Weights are laid out as output channel, row, column, input
/// channel (PyTorch's channels-last); a linear layer is a 1x1 convolution of a 1x1 map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConvShape {
    /// The input's size.
    pub input: Dims,
    /// The number of output channels.
    pub filters: usize,
    /// Kernel size, stride and padding.
    pub window: Window,
    /// Whether each filter sees only the input channel of its own index.
    pub depthwise: bool,
}

impl ConvShape {
    /// A dense convolution with stride 1 and no padding.
    pub const fn new(input: Dims, filters: usize, kernel: usize) -> Self {
        Self { input, filters, window: Window::new(kernel, 1, 0), depthwise: false }
    }

    /// A depthwise convolution with stride 1 and no padding.
    pub const fn depthwise(input: Dims, kernel: usize) -> Self {
        Self { depthwise: true, ..Self::new(input, input.c, kernel) }
    }

    /// Sets the stride.
    pub const fn stride(mut self, stride: usize) -> Self {
        self.window.stride = stride;
        self
    }

    /// Sets the zero padding.
    pub const fn padding(mut self, padding: usize) -> Self {
        self.window.padding = padding;
        self
    }

    /// The output's size.
    pub fn output(&self) -> Dims {
        Dims { c: self.filters, ..self.window.output(self.input) }
    }

    /// The weights' size: filters, rows, columns, channels seen.
    pub fn weights(&self) -> Dims {
        let seen = if self.depthwise { 1 } else { self.input.c };
        Dims::new(self.filters, self.window.size, self.window.size, seen)
    }

    pub(crate) fn check(&self, check: &Check) -> Result<()> {
        self.window.check(check, self.input)?;
        check.dims(self.output())?;
        check.dims(self.weights())?;
        check.that(!self.depthwise || self.filters == self.input.c, || {
            format!("{} depthwise filters for {} channels", self.filters, self.input.c)
        })
    }
}

impl fmt::Display for ConvShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Window { size, stride, .. } = self.window;
        let kind = if self.depthwise { " depthwise" } else { "" };
        write!(f, "{} -> {}, {size}x{size}/{stride}{kind}", self.input, self.filters)
    }
}
