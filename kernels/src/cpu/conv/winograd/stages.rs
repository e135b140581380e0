//! The stages that both schedules are made of: pixels and taps to points, products, and back.

use std::ops::Range;

use super::square::{Squares, transform};
use super::transform::{Taps, Tile, Window};
use crate::cpu::conv::filters::Filters;
use crate::cpu::gemm::Product;
use crate::cpu::patch::Patch;
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::{MAX_LANES, Simd};
use crate::cpu::sink::{Results, Sink};
use crate::cpu::source::Source;
use crate::cpu::walk::Walk;
use crate::cpu::workers::Shared;
use crate::ops::Dims;

const POINTS: usize = 36;
/// Channels that go through a pixel transform at a time.
pub(super) const CHUNK: usize = 64;
/// Source channels whose taps are transformed at a time.
pub(super) const TAP_ROWS: usize = 16;

/// The layout of 36 matrices, one per point.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    pub pitch: usize,
    plane: usize,
}

impl Planes {
    pub(super) fn new(rows: usize, columns: usize) -> Self {
        let pitch = columns.next_multiple_of(MAX_LANES);
        // An odd number of cache lines, so that a square's points fall into different cache sets.
        Self { pitch, plane: ((rows * pitch / MAX_LANES) | 1) * MAX_LANES }
    }

    pub(super) fn len(&self) -> usize {
        POINTS * self.plane
    }

    fn squares(&self) -> Squares {
        Squares::planes(self.plane, self.pitch)
    }
}

pub(super) fn tiles(patch: Patch) -> usize {
    patch.h.div_ceil(4) * patch.w.div_ceil(4)
}

/// The patch in whole tiles, with `halo` more pixels on each side.
pub(super) fn band(patch: Patch, halo: usize) -> Patch {
    let (h, w) = (patch.h.next_multiple_of(4) + 2 * halo, patch.w.next_multiple_of(4) + 2 * halo);
    Patch { y: patch.y - halo as isize, x: patch.x - halo as isize, h, w, ..patch }
}

/// Which of the two pixel transforms to apply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spread {
    /// The 6x6 source pixels of each tile.
    Windows,
    /// Each tile's own 4x4 pixels, for the weights' gradient.
    Tiles,
}

/// Reads a patch and writes a row of points per tile.
///
/// # Safety
/// No other task may touch those rows of `to`.
pub(super) unsafe fn spread<S: Simd>(
    simd: S,
    (source, how): (Source, Spread),
    (patch, channels): (Patch, Range<usize>),
    pixels: &mut [f32],
    (to, planes): (Shared<f32>, Planes),
) {
    let (band, across) = (band(patch, usize::from(how == Spread::Windows)), patch.w.div_ceil(4));
    for start in channels.clone().step_by(CHUNK) {
        let len = CHUNK.min(channels.end - start);
        let pitch = len.next_multiple_of(S::LANES);
        source.read(simd, band, start..start + len, pixels, pitch);
        for y in 0..patch.h.div_ceil(4) {
            let from = (&pixels[4 * y * band.w * pitch..], Squares::tiles(band.w, pitch));
            let to =
                (to.skip(y * across * planes.pitch + start - channels.start), planes.squares());
            // SAFETY: these are the caller's rows.
            unsafe {
                match how {
                    Spread::Windows => transform::<S, Window, 6, 6>(simd, (across, len), from, to),
                    Spread::Tiles => transform::<S, Tile, 4, 6>(simd, (across, len), from, to),
                }
            }
        }
    }
}

/// Turns a row of points per tile into the patches' pixels, and writes them.
///
/// # Safety
/// As for [`Sink::write`].
pub(super) unsafe fn gather<S: Simd>(
    simd: S,
    (mut from, planes): (&[f32], Planes),
    (patches, channels): (impl Iterator<Item = Patch>, Range<usize>),
    pixels: &mut [f32],
    (sink, slot): (&Sink, usize),
) {
    let pitch = channels.len().next_multiple_of(S::LANES);
    for patch in patches {
        let across = patch.w.div_ceil(4);
        for y in (0..patch.h).step_by(4) {
            let to = (Shared::new(pixels), Squares::tiles(4 * across, pitch));
            let strip = Patch { y: patch.y + y as isize, h: (patch.h - y).min(4), ..patch };
            // SAFETY: `pixels` is borrowed exclusively, and the strip is part of the caller's patch.
            unsafe {
                transform::<S, Tile, 6, 4>(simd, (across, pitch), (from, planes.squares()), to);
                sink.write(
                    simd,
                    slot,
                    (strip, channels.clone()),
                    Results::new(pixels, 4 * across, pitch),
                );
            }
            from = &from[across * planes.pitch..];
        }
    }
}

/// Writes a row of points per source channel. `taps` holds `9 * TAP_ROWS` rows.
///
/// # Safety
/// No other task may touch those rows of `to`.
pub(super) unsafe fn spread_filters<S: Simd>(
    simd: S,
    filters: Filters,
    (sources, targets): (Range<usize>, Range<usize>),
    taps: &mut [f32],
    (to, planes): (Shared<f32>, Planes),
) {
    let matrix = TAP_ROWS * planes.pitch;
    for start in sources.clone().step_by(TAP_ROWS) {
        let rows = start..sources.end.min(start + TAP_ROWS);
        for (tap, to) in taps.chunks_exact_mut(matrix).take(9).enumerate() {
            let tap = if filters.backward { 8 - tap } else { tap };
            filters.pack(simd, tap, (rows.clone(), targets.clone()), to, planes.pitch);
        }
        let from = (&*taps, Squares::taps(matrix, planes.pitch));
        let to = (to.skip((start - sources.start) * planes.pitch), planes.squares());
        // SAFETY: these are the caller's rows.
        unsafe { transform::<S, Taps, 3, 6>(simd, (rows.len(), targets.len()), from, to) };
    }
}

/// Turns a row of points per filter into that block of the weights' gradient, or adds to it.
///
/// # Safety
/// No other task may touch that block of `to`.
pub(super) unsafe fn gather_filters<S: Simd>(
    simd: S,
    (from, planes): (&[f32], Planes),
    (filters, channels): (Range<usize>, Range<usize>),
    taps: &mut [f32],
    (to, dims, add): (Shared<f32>, Dims, bool),
) {
    let (len, pitch) = (channels.len(), planes.pitch);
    for (row, filter) in filters.enumerate() {
        let from = (&from[row * pitch..], planes.squares());
        // SAFETY: `taps` is borrowed exclusively.
        unsafe {
            transform::<S, Taps, 6, 3>(
                simd,
                (1, len),
                from,
                (Shared::new(taps), Squares::taps(pitch, 0)),
            );
        }
        vectorised!(simd, {
            for (tap, from) in taps.chunks_exact(pitch).take(9).enumerate() {
                // The output's gradient was the source, so the taps come out flipped.
                let at = (filter * 9 + 8 - tap) * dims.c + channels.start;
                // SAFETY: this lies within the caller's block.
                let to = unsafe { to.part(at..at + len) };
                for_vectors!(S, len, |c| {
                    let old = if add { simd.load(&to[c..]) } else { simd.splat(0.0) };
                    simd.store(&mut to[c..], simd.add(old, simd.get(from, c)));
                });
            }
        });
    }
}

/// The size of the 36 products, and whether they add to their results.
#[derive(Clone, Copy)]
pub(super) struct Products {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether `left` holds a row per step of depth, as the weights' gradient needs.
    pub transposed: bool,
    pub accumulate: bool,
    /// Which of `left` and `right` come from beyond this core's cache.
    pub cold: [bool; 2],
}

impl Products {
    pub(super) fn run<S: Simd>(
        self,
        simd: S,
        factors: [(&[f32], Planes); 2],
        result: (&mut [f32], Planes),
    ) {
        let (Self { rows, depth, columns, transposed, .. }, [left, right]) = (self, factors);
        let sizes = [if transposed { (depth, rows) } else { (rows, depth) }, (depth, columns)];
        let (row, step) = if transposed { (1, left.1.pitch) } else { (left.1.pitch, 1) };
        for point in 0..POINTS {
            for side in (0..2).filter(|&side| self.cold[side] && point + 1 < POINTS) {
                let ((values, planes), (rows, columns)) = (factors[side], sizes[side]);
                let next = values[(point + 1) * planes.plane..].as_ptr();
                Prefetch::resume().request(next, Walk::even(rows, planes.pitch), columns);
            }
            let product = Product {
                left: &left.0[point * left.1.plane..],
                rows: Walk::even(rows, row),
                depth: Walk::even(depth, step),
                right: &right.0[point * right.1.plane..],
                pitch: right.1.pitch,
                columns,
                result: &mut result.0[point * result.1.plane..],
                result_rows: Walk::even(rows, result.1.pitch),
                accumulate: self.accumulate,
            };
            product.run(simd, None);
        }
    }
}
