//! The passes of a batch norm that could not join another operation. Its per-channel steps are too
//! small to tune, and run their references.

use super::Cpu;
use super::elementwise::Stream;
use super::prefetch::Prefetch;
use super::simd::Simd;
use super::sink::{Results, Sink};
use super::source::Source;
use super::sums::{ChannelSums, add_to_sums};
use crate::ops::{
    Convert, Dims, ElementwiseKernels, InputGradient, NormAffine, NormGradientSums, NormKernels,
    NormSlopes, NormSums, Operand,
};
use crate::{Result, SpanMut};

impl NormKernels for Cpu {
    fn norm_sums(&self, operation: NormSums) -> Result<()> {
        with_simd!(self, |simd| self.sums(
            simd,
            operation.dims,
            operation.input.into(),
            operation.sums
        ))
    }

    fn norm_affine(&self, operation: NormAffine) -> Result<()> {
        operation.reference()
    }

    fn norm_slopes(&self, operation: NormSlopes) -> Result<()> {
        operation.reference()
    }

    fn norm_gradient_sums(&self, operation: NormGradientSums) -> Result<()> {
        let stream = Stream::new(operation.dims);
        let target = InputGradient {
            values: operation.grad,
            accumulate: true,
            activation_backward: Some(operation.activation_backward),
        };
        let sink = Sink::backward(&self.workers, (stream.dims, stream.groups), target)?;
        let zeros = Results { values: &vec![0.0; stream.pitch], row: 0, pixel: 0 };
        with_simd!(self, |simd| {
            self.workers.run(stream.groups, |group| {
                for (patch, next) in stream.patches(group) {
                    Prefetch::next(|prefetch| sink.request(prefetch, next, &(0..stream.dims.c)));
                    // SAFETY: each task has its own patches and slot.
                    unsafe { sink.write(simd, group, (patch, 0..stream.dims.c), zeros) };
                }
            });
            sink.finish(simd);
        });
        Ok(())
    }
}

impl Cpu {
    pub(super) fn bias_gradient(
        &self,
        dims: Dims,
        grad: Operand,
        output: SpanMut,
        accumulate: bool,
    ) -> Result<()> {
        let mut sums = self.workers.scratch(2 * dims.c + 1)?;
        with_simd!(self, |simd| self.sums(simd, dims, grad, (&mut *sums).into()))?;
        self.convert(Convert { input: sums[..dims.c].into(), output, accumulate })
    }

    fn sums<S: Simd>(&self, simd: S, dims: Dims, input: Operand, total: SpanMut) -> Result<()> {
        let stream = Stream::new(dims);
        let source = Source::new(input, stream.dims)?;
        let total = ChannelSums::new(&self.workers, dims, stream.groups, total)?;
        self.workers.run_with(stream.groups, [stream.room()], |group, [values]| {
            // SAFETY: each task has its own slot.
            let mut sums = Some(unsafe { total.slot(group, &(0..dims.c)) });
            for (patch, next) in stream.patches(group) {
                Prefetch::next(|prefetch| source.request(prefetch, next, &(0..dims.c)));
                source.read(simd, patch, 0..dims.c, values, stream.pitch);
                vectorised!(
                    simd,
                    for_vectors!(S, dims.c, |c| {
                        let mut sum = [simd.splat(0.0); 2];
                        for pixel in values.chunks_exact(stream.pitch).take(patch.w) {
                            let value = simd.get(pixel, c);
                            sum = [simd.add(sum[0], value), simd.fma(value, value, sum[1])];
                        }
                        add_to_sums(simd, &mut sums, c, sum);
                    })
                );
            }
        })?;
        total.finish(simd);
        Ok(())
    }
}
