//! Max pooling. Winners are tap numbers, held as floats while in registers.

use super::conv::sweep::Sweep;
use super::patch::{Blocks, Patch, Tiling};
use super::prefetch::Prefetch;
use super::simd::Simd;
use super::sink::{Results, Sink};
use super::source::Source;
use super::workers::{Shared, Workers};
use crate::ops::{MaxPool, MaxPoolBackward, Window};
use crate::{Result, SpanMut};

const BLOCK: usize = 128;

/// Each tap's offset in rows of `width` pixels.
fn tap_offsets(window: Window, width: usize, pitch: usize) -> Vec<usize> {
    (0..window.size.pow(2))
        .map(|tap| (tap / window.size * width + tap % window.size) * pitch)
        .collect()
}

pub(super) fn forward<S: Simd>(simd: S, workers: &Workers, operation: MaxPool) -> Result<()> {
    let MaxPool { dims, window, .. } = operation;
    let source = Source::new(operation.input, dims)?.padded_with(f32::NEG_INFINITY);
    let (target, sweep) = (window.output(dims), Sweep::forward(window));
    let sink = Sink::plain(workers, target, operation.output)?;
    let winners = operation.winners.map(SpanMut::host::<u8>).transpose()?.map(Shared::new);
    let (tiling, blocks) = (Tiling::new(target, 1, 128, 32), Blocks::of_size(dims.c, BLOCK));
    let lengths =
        [sweep.band(tiling.largest()), tiling.largest()].map(|patch| patch.pixels() * BLOCK);
    // Along one axis of a band from `start` on, the leading taps of window `i` that lie on padding.
    let padded = |start: isize, i: usize| (-start - (i * window.stride) as isize).max(0) as usize;
    workers.run_with(tiling.len() * blocks.len(), lengths, |task, [pixels, results]| {
        let (patch, channels) =
            (tiling.patch(task / blocks.len()), blocks.block(task % blocks.len()));
        let (band, len) = (sweep.band(patch), channels.len());
        let pitch = len.next_multiple_of(S::LANES);
        let taps = tap_offsets(window, band.w, pitch);
        Prefetch::next(|prefetch| {
            source.request(prefetch, sweep.band(tiling.after(task / blocks.len())), &channels);
            sink.request(prefetch, patch, &channels);
        });
        source.read(simd, band, channels.clone(), pixels, pitch);
        prefetching!(simd, |lines| {
            for (y, row) in results.chunks_exact_mut(patch.w * pitch).take(patch.h).enumerate() {
                for (x, result) in row.chunks_exact_mut(pitch).enumerate() {
                    let pixels = &pixels[(y * band.w + x) * window.stride * pitch..];
                    let at = target.pixel(patch.image, patch.y as usize + y, patch.x as usize + x)
                        * dims.c;
                    // SAFETY: each task has its own pair of a patch and a block.
                    let mut winners = winners
                        .map(|all| unsafe { all.part(at + channels.start..at + channels.end) });
                    // A value of minus infinity ties with the padding, and must win all the same.
                    let first_tap = (padded(band.y, y) * window.size + padded(band.x, x)) as f32;
                    for_vectors!(S, len, |c| {
                        let (mut best, mut tap) =
                            ([simd.get(pixels, c), simd.splat(first_tap)], simd.splat(0.0));
                        for offset in &taps[1..] {
                            lines.step(1);
                            tap = simd.add(tap, simd.splat(1.0));
                            best = simd.larger(best, [simd.get(pixels, offset + c), tap]);
                        }
                        simd.put(result, c, best[0]);
                        if let Some(winners) = &mut winners {
                            simd.store_u8(&mut winners[c..], best[1]);
                        }
                    });
                }
            }
        });
        // SAFETY: as above, and there are no sums.
        unsafe { sink.write(simd, 0, (patch, channels), Results::new(results, patch.w, pitch)) };
    })
}

/// Each task scatters every window that touches its patch into scratch memory, and keeps the patch.
pub(super) fn backward<S: Simd>(
    simd: S,
    workers: &Workers,
    operation: MaxPoolBackward,
) -> Result<()> {
    let MaxPoolBackward { dims, window, .. } = operation;
    let (output, winners) = (window.output(dims), operation.winners.host::<u8>()?);
    let grad = Source::new(operation.grad_output, output)?;
    let (tiling, blocks) =
        (Tiling::new(dims, window.stride, 128, 32), Blocks::of_size(dims.c, BLOCK));
    let sink = Sink::backward(workers, (dims, tiling.len()), operation.grad_input)?;
    let (sweep, margin) = (Sweep::backward(window), window.size + window.stride);
    let canvas = |patch: Patch| Patch { h: patch.h + 2 * margin, w: patch.w + 2 * margin, ..patch };
    let lengths = [sweep.band(tiling.largest()), canvas(tiling.largest())]
        .map(|patch| patch.pixels() * BLOCK);
    workers.run_with(tiling.len() * blocks.len(), lengths, |task, [grads, results]| {
        let (slot, channels) = (task / blocks.len(), blocks.block(task % blocks.len()));
        let (patch, len) = (tiling.patch(slot), channels.len());
        let (band, width, pitch) =
            (sweep.band(patch), canvas(patch).w, len.next_multiple_of(S::LANES));
        let (taps, inside) = (tap_offsets(window, width, pitch), (margin * width + margin) * pitch);
        Prefetch::next(|prefetch| {
            grad.request(prefetch, sweep.band(tiling.after(slot)), &channels);
            sink.request(prefetch, patch, &channels);
        });
        grad.read(simd, band, channels.clone(), grads, pitch);
        results[inside..][..patch.h * width * pitch].fill(0.0);
        // The windows along one axis that exist, and where each starts on the canvas.
        let windows = |first: isize, count: usize, len: usize, origin: isize| {
            let start =
                move |i: isize| i * window.stride as isize - window.padding as isize - origin;
            let all = first.max(0)..(first + count as isize).min(len as isize);
            all.map(move |i| {
                (i as usize, (i - first) as usize, (start(i) + margin as isize) as usize)
            })
        };
        prefetching!(simd, |lines| {
            for (y, band_y, top) in windows(band.y, band.h, output.h, patch.y) {
                for (x, band_x, left) in windows(band.x, band.w, output.w, patch.x) {
                    let winners =
                        &winners[output.pixel(patch.image, y, x) * dims.c..][channels.clone()];
                    let grads = &grads[(band_y * band.w + band_x) * pitch..];
                    let results = &mut results[(top * width + left) * pitch..];
                    for_vectors!(S, len, |c| {
                        let (grad, mut distance) =
                            (simd.get(grads, c), simd.load_u8(&winners[c..]));
                        for offset in &taps {
                            lines.step(1);
                            let share =
                                simd.gate(distance, simd.splat(-0.5), simd.splat(0.5), grad);
                            simd.put(
                                results,
                                offset + c,
                                simd.add(simd.get(results, offset + c), share),
                            );
                            distance = simd.sub(distance, simd.splat(1.0));
                        }
                    });
                }
            }
        });
        // SAFETY: each task has its own pair of a patch, which is its slot, and a block.
        unsafe {
            sink.write(
                simd,
                slot,
                (patch, channels),
                Results::new(&results[inside..], width, pitch),
            )
        };
    })?;
    sink.finish(simd);
    Ok(())
}
