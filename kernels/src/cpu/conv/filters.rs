//! Lays a block of weights out as the right matrix of a product.

use std::ops::Range;

use crate::cpu::simd::Simd;
use crate::cpu::transpose::Matrix;
use crate::ops::Dims;

/// Dense weights as a map from source channels to target channels, one matrix per tap.
#[derive(Clone, Copy)]
pub(super) struct Filters<'a> {
    pub values: &'a [f32],
    pub dims: Dims,
    /// Whether they map the output's gradient to the input's.
    pub backward: bool,
}

impl Filters<'_> {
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
