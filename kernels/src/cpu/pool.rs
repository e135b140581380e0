//! Average pooling and upsampling, a row or an image per task.

use super::patch::{Blocks, Patch};
use super::simd::MAX_LANES;
use super::sink::{Results, Sink};
use super::source::Source;
use super::sums::add;
use super::{Cpu, max_pool};
use crate::Result;
use crate::ops::{
    AveragePool, AveragePoolBackward, Dims, MaxPool, MaxPoolBackward, PoolKernels, Upsample,
    UpsampleBackward,
};

const BLOCK: usize = 128;

fn row(dims: Dims, image: usize, y: usize) -> Patch {
    Patch { image, y: y as isize, x: 0, h: 1, w: dims.w }
}

/// One pixel per image.
fn means(dims: Dims) -> Dims {
    Dims { h: 1, w: 1, ..dims }
}

fn divide(values: &mut [f32], dims: Dims) {
    values.iter_mut().for_each(|value| *value /= (dims.h * dims.w) as f32);
}

impl PoolKernels for Cpu {
    fn max_pool(&self, operation: MaxPool) -> Result<()> {
        with_simd!(self, |simd| max_pool::forward(simd, &self.workers, operation))
    }

    fn max_pool_backward(&self, operation: MaxPoolBackward) -> Result<()> {
        with_simd!(self, |simd| max_pool::backward(simd, &self.workers, operation))
    }

    fn average_pool(&self, operation: AveragePool) -> Result<()> {
        let (dims, blocks) = (operation.dims, Blocks::of_size(operation.dims.c, BLOCK));
        let source = Source::new(operation.input, dims)?;
        let sink = Sink::plain(&self.workers, means(dims), operation.output)?;
        self.workers.run_with(
            dims.n * blocks.len(),
            [dims.w * BLOCK, BLOCK],
            |task, [pixels, mean]| {
                let (image, channels) = (task / blocks.len(), blocks.block(task % blocks.len()));
                mean.fill(0.0);
                with_simd!(self, |simd| {
                    for y in 0..dims.h {
                        source.read(simd, row(dims, image, y), channels.clone(), pixels, BLOCK);
                        pixels
                            .chunks_exact(BLOCK)
                            .for_each(|pixel| add(simd, &mut mean[..channels.len()], pixel));
                    }
                    divide(mean, dims);
                    let part = (row(means(dims), image, 0), channels);
                    // SAFETY: each task has its own pair of an image and a block, and there are no sums.
                    unsafe { sink.write(simd, 0, part, Results::new(mean, 0, 0)) };
                });
            },
        )
    }

    fn average_pool_backward(&self, operation: AveragePoolBackward) -> Result<()> {
        let (dims, blocks) = (operation.dims, Blocks::of_size(operation.dims.c, BLOCK));
        let grad = Source::new(operation.grad_output, means(dims))?;
        let sink = Sink::backward(&self.workers, (dims, dims.n), operation.grad_input)?;
        self.workers.run_with(dims.n * blocks.len(), [BLOCK], |task, [share]| {
            let (image, channels) = (task / blocks.len(), blocks.block(task % blocks.len()));
            with_simd!(self, |simd| {
                grad.read(simd, row(means(dims), image, 0), channels.clone(), share, BLOCK);
                divide(share, dims);
                let part = (Patch { h: dims.h, ..row(dims, image, 0) }, channels);
                // SAFETY: each task has its own pair of an image, which is its slot, and a block.
                unsafe { sink.write(simd, image, part, Results::new(share, 0, 0)) };
            });
        })?;
        with_simd!(self, |simd| sink.finish(simd));
        Ok(())
    }

    fn upsample(&self, operation: Upsample) -> Result<()> {
        let Upsample { from, to, .. } = operation;
        let (input, pitch) =
            (Source::new(operation.input, from)?, to.c.next_multiple_of(MAX_LANES));
        let lateral = operation.lateral.map(|lateral| Source::new(lateral, to)).transpose()?;
        let sink = Sink::plain(&self.workers, to, operation.output)?;
        self.workers.run_with(
            to.n * to.h,
            [from.w * pitch, to.w * pitch],
            |task, [coarse, fine]| {
                let (image, y) = (task / to.h, task % to.h);
                with_simd!(self, |simd| {
                    input.read(simd, row(from, image, y * from.h / to.h), 0..to.c, coarse, pitch);
                    match lateral {
                        Some(lateral) => {
                            lateral.read(simd, row(to, image, y), 0..to.c, fine, pitch)
                        }
                        None => fine.fill(0.0),
                    }
                    for (x, pixel) in fine.chunks_exact_mut(pitch).enumerate() {
                        add(simd, &mut pixel[..to.c], &coarse[x * from.w / to.w * pitch..]);
                    }
                    // SAFETY: each task has its own row, and there are no sums.
                    unsafe {
                        sink.write(
                            simd,
                            0,
                            (row(to, image, y), 0..to.c),
                            Results::new(fine, 0, pitch),
                        )
                    };
                });
            },
        )
    }

    fn upsample_backward(&self, operation: UpsampleBackward) -> Result<()> {
        let UpsampleBackward { from, to, .. } = operation;
        let (grad, pitch) =
            (Source::new(operation.grad_output, to)?, to.c.next_multiple_of(MAX_LANES));
        let sink = Sink::backward(&self.workers, (from, from.n * from.h), operation.grad_input)?;
        self.workers.run_with(
            from.n * from.h,
            [from.w * pitch, to.w * pitch],
            |task, [coarse, fine]| {
                let (image, y) = (task / from.h, task % from.h);
                coarse.fill(0.0);
                with_simd!(self, |simd| {
                    for y in (y * to.h).div_ceil(from.h)..((y + 1) * to.h).div_ceil(from.h) {
                        grad.read(simd, row(to, image, y), 0..to.c, fine, pitch);
                        for (x, pixel) in fine.chunks_exact(pitch).enumerate() {
                            add(simd, &mut coarse[x * from.w / to.w * pitch..], &pixel[..to.c]);
                        }
                    }
                    let part = (row(from, image, y), 0..to.c);
                    // SAFETY: each task has its own row, which is also its slot.
                    unsafe { sink.write(simd, task, part, Results::new(coarse, 0, pitch)) };
                });
            },
        )?;
        with_simd!(self, |simd| sink.finish(simd));
        Ok(())
    }
}
