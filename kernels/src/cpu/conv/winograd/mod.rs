//! Winograd's F(4x4, 3x3) for 3x3 layers of stride 1: 36 products per tile of 16 pixels, not 144.
//!
//! Source windows and taps are transformed to 36 points, multiplied as one matrix product per point,
//! and transformed back. Points take four times the room of taps and 2.25 times that of pixels, so
//! only the smaller kind is kept in memory, and the other never leaves a core's cache: [`wide`]
//! keeps the taps' points, [`deep`] the pixels'.
//!
//! The backward pass transforms the output's gradient once, and uses it for both gradients.

mod deep;
mod square;
mod stages;
mod transform;
mod wide;

use stages::tiles;

use super::filters::Filters;
use crate::Result;
use crate::cpu::patch::{Patch, Tiling};
use crate::cpu::simd::Simd;
use crate::cpu::sink::Sink;
use crate::cpu::source::Source;
use crate::cpu::sums::WeightSums;
use crate::cpu::workers::Workers;
use crate::ops::{ConvShape, Window};

pub(super) struct Winograd {
    tiling: Tiling,
    /// Runs of patches whose tiles are the rows of one product.
    bundles: usize,
    targets: usize,
    is_wide: bool,
}

impl Winograd {
    /// A plan for the forward or backward pass, if the layer gains from one.
    pub(super) fn new(shape: ConvShape, backward: bool) -> Option<Self> {
        let (dims, filters) = (shape.input, shape.filters);
        let all_tiles = dims.n * dims.h.div_ceil(4) * dims.w.div_ceil(4);
        // The number of images must not matter, or an image's result would depend on its batch.
        let gains = dims.c.min(filters) >= 16 && dims.pixels() >= 6 * all_tiles;
        if shape.window != Window::new(3, 1, 1) || !gains {
            return None;
        }
        let is_wide = dims.c * filters <= 128 * 128 && all_tiles > dims.c.max(filters);
        let bundle = if is_wide { 32 } else { 64 };
        let tiling = Tiling::new(dims, 4, 32, 10);
        let bundles = tiling.len().div_ceil(bundle / tiles(tiling.largest()));
        Some(Self { tiling, bundles, targets: if backward { dims.c } else { filters }, is_wide })
    }

    /// The slots that the sink needs.
    pub(super) fn slots(&self) -> usize {
        self.bundles * self.pieces()
    }

    /// A bundle's patches have this many slots, so that as many tasks can share them.
    fn pieces(&self) -> usize {
        if self.is_wide { 1 } else { 4 }
    }

    /// The copies of the weights' gradient.
    pub(super) fn groups(&self) -> usize {
        if self.is_wide { 1 << (self.bundles / 3).clamp(1, 64).ilog2() } else { 1 }
    }

    /// Convolves `source` into `sink`; given the forward pass's input, also sums the weights'
    /// gradient.
    pub(super) fn run<S: Simd>(
        &self,
        simd: S,
        workers: &Workers,
        operands: (Source, Filters),
        sink: Option<Sink>,
        weight_grad: Option<(Source, WeightSums)>,
    ) -> Result<()> {
        let schedule = if self.is_wide { wide::run } else { deep::run };
        schedule(simd, workers, self, operands, sink.as_ref(), weight_grad.as_ref())?;
        sink.into_iter().for_each(|sink| sink.finish(simd));
        weight_grad.into_iter().for_each(|(_, sums)| sums.finish(simd, workers));
        Ok(())
    }

    fn patches(&self, bundle: usize) -> impl Iterator<Item = Patch> + Clone + use<> {
        self.tiling.group(self.bundles, bundle)
    }

    /// Each of a bundle's patches with the row of its first tile.
    fn rows(&self, bundle: usize) -> impl Iterator<Item = (usize, Patch)> + use<> {
        let place =
            |next: &mut usize, patch| Some((std::mem::replace(next, *next + tiles(patch)), patch));
        self.patches(bundle).scan(0, place)
    }

    /// The patches of one of a bundle's [`pieces`](Self::pieces).
    fn piece(&self, bundle: usize, piece: usize) -> impl Iterator<Item = Patch> + Clone + use<> {
        self.tiling.group(self.slots(), bundle * self.pieces() + piece)
    }

    fn tiles(&self, bundle: usize) -> usize {
        self.patches(bundle).map(tiles).sum()
    }

    fn most_tiles(&self) -> usize {
        self.tiling.len().div_ceil(self.bundles) * tiles(self.tiling.largest())
    }

    /// Room for a patch's band or, with `targets` channels, a strip of its results.
    fn pixel_room(&self, targets: usize) -> usize {
        let band = stages::band(self.tiling.largest(), 1);
        (band.pixels() * stages::CHUNK).max(4 * band.w * targets)
    }
}
