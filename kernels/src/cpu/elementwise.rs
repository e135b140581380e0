//! Elementwise operations. Their speed is that of memory, so tasks work in pieces that fit the
//! first-level cache.

use super::Cpu;
use super::patch::{Patch, Tiling, flat};
use super::prefetch::Prefetch;
use super::simd::{Float, MAX_LANES, Simd};
use super::sink::{Epilogue, Results, Sink};
use super::source::Source;
use super::sums::add;
use crate::Result;
use crate::ops::{
    ClampBackward, Combine, Convert, Dims, ElementwiseKernels, NormalisePixels, Operand, Zero,
};

/// Elements per task: a multiple of three vectors, for whole colour pixels.
const CHUNK: usize = 3 << 13;

/// A batch as a single row, cut into small patches and those into groups, one for each task.
pub(super) struct Stream {
    pub dims: Dims,
    tiling: Tiling,
    pub groups: usize,
    /// Floats between two pixels in scratch memory.
    pub pitch: usize,
}

impl Stream {
    pub(super) fn new(dims: Dims) -> Self {
        let (dims, pitch) = (flat(dims), dims.c.next_multiple_of(MAX_LANES));
        let tiling = Tiling::new(dims, 1, (2048 / pitch).max(16), usize::MAX);
        Self { dims, tiling, groups: tiling.len().div_ceil(4).min(256), pitch }
    }

    pub(super) fn patches(&self, group: usize) -> impl Iterator<Item = (Patch, Patch)> + use<> {
        self.tiling.with_next(self.groups, group)
    }

    /// Floats in a patch.
    pub(super) fn room(&self) -> usize {
        self.tiling.largest().pixels() * self.pitch
    }
}

impl ElementwiseKernels for Cpu {
    fn combine(&self, operation: Combine) -> Result<()> {
        let stream = Stream::new(operation.dims);
        let Stream { dims, pitch, .. } = stream;
        let input = Source::new(operation.input, dims)?;
        let (residual, pending) = match operation.residual {
            Some(Operand::Plain(values)) => (Some(values), None),
            other => (None, other.map(|term| Source::new(term, dims)).transpose()?),
        };
        let epilogue =
            Epilogue { residual, activation: operation.activation, ..Epilogue::default() };
        let sink = Sink::forward(&self.workers, (dims, 0), operation.output, epilogue, None)?;
        self.workers.run_with(stream.groups, [stream.room(); 2], |group, [values, term]| {
            with_simd!(self, |simd| for (patch, next) in stream.patches(group) {
                Prefetch::next(|prefetch| {
                    sink.request(prefetch, next, &(0..dims.c));
                    pending
                        .iter()
                        .chain([&input])
                        .for_each(|term| term.request(prefetch, next, &(0..dims.c)));
                });
                input.read(simd, patch, 0..dims.c, values, pitch);
                if let Some(pending) = pending {
                    pending.read(simd, patch, 0..dims.c, term, pitch);
                    add(simd, values, term);
                }
                // SAFETY: each task has its own patches, and there are no sums.
                unsafe { sink.write(simd, 0, (patch, 0..dims.c), Results::new(values, 0, pitch)) };
            });
        })
    }

    fn clamp_backward(&self, operation: ClampBackward) -> Result<()> {
        let bounds = operation.activation.bounds();
        with_float!(operation.output.dtype(), |T| {
            let output = operation.output.host::<T>()?.chunks(CHUNK);
            let chunks = output.zip(operation.grad.host::<T>()?.chunks_mut(CHUNK));
            self.workers.for_each(chunks, |_, (output, grad)| {
                with_simd!(self, |simd| gate(simd, bounds, output, grad));
            });
        });
        Ok(())
    }

    fn convert(&self, operation: Convert) -> Result<()> {
        with_float!(operation.input.dtype(), |From| with_float!(operation.output.dtype(), |To| {
            let input = operation.input.host::<From>()?.chunks(CHUNK);
            let chunks = input.zip(operation.output.host::<To>()?.chunks_mut(CHUNK));
            self.workers.for_each(chunks, |_, (from, to)| {
                with_simd!(self, |simd| convert(simd, from, to, operation.accumulate));
            });
        }));
        Ok(())
    }

    fn zero(&self, Zero(output): Zero) -> Result<()> {
        self.workers.for_each(output.bytes().host::<u8>()?.chunks_mut(1 << 18), |_, to| to.fill(0));
        Ok(())
    }

    fn normalise_pixels(&self, operation: NormalisePixels) -> Result<()> {
        let repeated = |colours: [f32; 3]| std::array::from_fn(|i| colours[i % 3]);
        let affine = [repeated(operation.scale), repeated(operation.shift)];
        with_float!(operation.output.dtype(), |T| {
            let pixels = operation.pixels.host::<u8>()?.chunks(CHUNK);
            let chunks = pixels.zip(operation.output.host::<T>()?.chunks_mut(CHUNK));
            self.workers.for_each(chunks, |_, (from, to)| {
                with_simd!(self, |simd| normalise(simd, &affine, from, to));
            });
        });
        Ok(())
    }
}

fn gate<S: Simd, T: Float>(simd: S, bounds: (f32, f32), output: &[T], grad: &mut [T]) {
    vectorised!(simd, {
        let (low, high) = (simd.splat(bounds.0), simd.splat(bounds.1));
        for_vectors!(S, grad.len(), |i| {
            let gated =
                simd.gate(T::load(simd, &output[i..]), low, high, T::load(simd, &grad[i..]));
            T::store(simd, &mut grad[i..], gated);
        });
    });
}

fn convert<S: Simd, From: Float, To: Float>(simd: S, from: &[From], to: &mut [To], add: bool) {
    vectorised!(simd, {
        for_vectors!(S, from.len(), |i| {
            let mut value = From::load(simd, &from[i..]);
            if add {
                value = simd.add(value, To::load(simd, &to[i..]));
            }
            To::store(simd, &mut to[i..], value);
        });
    });
}

fn normalise<S: Simd, T: Float>(
    simd: S,
    [scale, shift]: &[[f32; MAX_LANES + 2]; 2],
    from: &[u8],
    to: &mut [T],
) {
    vectorised!(simd, {
        for_vectors!(S, from.len(), |i| {
            let (scale, shift) = (simd.get(scale, i % 3), simd.get(shift, i % 3));
            T::store(simd, &mut to[i..], simd.fma(scale, simd.load_u8(&from[i..]), shift));
        });
    });
}
