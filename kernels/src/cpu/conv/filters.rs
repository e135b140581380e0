//! Lays a block of weights out as the right matrix of a product.

use std::ops::Range;

use crate::cpu::matrix::Matrix;
use crate::cpu::prefetch::Prefetch;
use crate::cpu::simd::Simd;
use crate::cpu::walk::Walk;
use crate::ops::Dims;

/// Dense weights as a map from source channels to target channels, one matrix per tap.
#[derive(Clone, Copy)]
pub(super) struct Filters<'a> {
    pub values: &'a [f32],
    pub dims: Dims,
    /// Whether they map the output's gradient to the input's.
    pub backward: bool,
}

/// Requests all taps of some filters and channels, of weights or of their gradient.
pub(super) fn request_block(
    prefetch: &mut Prefetch,
    weights: *const f32,
    dims: Dims,
    (filters, channels): (Range<usize>, Range<usize>),
) {
    let taps = dims.h * dims.w;
    let start = weights.wrapping_add(filters.start * taps * dims.c + channels.start);
    prefetch.request(start, Walk::even(filters.len() * taps, dims.c), channels.len());
}

impl Filters<'_> {
    /// Requests what [`Self::pack`] will need for all taps.
    pub(super) fn request(
        &self,
        prefetch: &mut Prefetch,
        sources: Range<usize>,
        targets: Range<usize>,
    ) {
        let block = if self.backward { (sources, targets) } else { (targets, sources) };
        request_block(prefetch, self.values.as_ptr(), self.dims, block);
    }

    /// Writes one tap's matrix: a row of target channels, padded with zeros to whole vectors, for
    /// each source channel.
    pub(super) fn pack<S: Simd>(
        &self,
        simd: S,
        tap: usize,
        (sources, targets): (Range<usize>, Range<usize>),
        to: &mut [f32],
        pitch: usize,
    ) {
        let (channels, filter) = (self.dims.c, self.dims.h * self.dims.w * self.dims.c);
        let width = targets.len().next_multiple_of(S::LANES);
        if self.backward {
            vectorised!(simd, {
                for (source, to) in sources.zip(to.chunks_mut(pitch)) {
                    let row = &self.values[source * filter + tap * channels..][targets.clone()];
                    for_vectors!(S, row.len(), |c| { simd.put(to, c, simd.load(&row[c..])) });
                }
            });
        } else {
            let values = &self.values[targets.start * filter + tap * channels + sources.start..];
            let matrix =
                Matrix { values, rows: targets.len(), columns: sources.len(), pitch: filter };
            matrix.transpose(simd, to, width, pitch);
        }
    }
}
