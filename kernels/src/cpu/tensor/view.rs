//! Reads a strided view in row-major order, by whichever way its strides make cheapest.

use super::floats::Floats;
use crate::Result;
use crate::cpu::prefetch::fetch;
use crate::cpu::simd::{MAX_LANES, Simd};
use crate::ops::{Elements, Strided, uniform};

/// The most elements that one call reads.
pub(super) const BLOCK: usize = 512;
/// The longest pattern that is written out once, in place of being read again for each repeat.
const PERIOD: usize = 2048;

#[derive(Clone, Copy)]
enum Source<'a> {
    Stored(Floats<'a>),
    Uniform { keys: &'a [[u32; 2]], stream: u32, per_sample: usize },
}

enum Method<'a> {
    /// The elements lie in memory as they are wanted.
    InPlace(&'a [f32]),
    /// They repeat, as a broadcast along the outer axes does. `values` has a block more than one period.
    Repeated { values: Vec<f32>, period: usize },
    /// The innermost axis is too short for vectors. `offsets` spans the `inner` axes and some steps of the next.
    Gathered { values: Floats<'a>, offsets: Vec<usize>, inner: usize },
    /// One run of the innermost axis at a time.
    Runs,
}

pub(super) struct Reader<'a> {
    source: Source<'a>,
    offset: usize,
    /// Each axis's size and stride, the innermost first, with neighbours merged where they can be.
    axes: Vec<(usize, usize)>,
    method: Method<'a>,
}

fn elements(axes: &[(usize, usize)]) -> usize {
    axes.iter().map(|axis| axis.0).product()
}

/// Where the element at `position` of these axes lies.
#[inline(always)]
fn offset_of(axes: &[(usize, usize)], mut position: usize) -> usize {
    let mut offset = 0;
    for &(len, stride) in axes {
        (position, offset) = (position / len, offset + position % len * stride);
    }
    offset
}

/// A formula reads each input in bursts, which the processor's own prefetcher does not run ahead of.
#[inline(always)]
pub(super) fn fetch_next_block(block: &[f32]) {
    (BLOCK..2 * BLOCK).step_by(MAX_LANES).for_each(|at| fetch(block.as_ptr().wrapping_add(at)));
}

impl<'a> Reader<'a> {
    /// `shape` may not be empty.
    pub(super) fn new<S: Simd>(simd: S, view: &Strided<'a>, shape: &[usize]) -> Result<Self> {
        let mut axes: Vec<(usize, usize)> = Vec::new();
        for (&len, &stride) in shape.iter().zip(view.strides).rev().filter(|(len, _)| **len != 1) {
            match axes.last_mut() {
                Some((inner, step)) if *inner * *step == stride => *inner *= len,
                _ => axes.push((len, stride)),
            }
        }
        // Two axes are walked without a division.
        axes.resize(axes.len().max(2), (1, 0));
        let source = match view.elements {
            Elements::Stored(values) => Source::Stored(Floats::new(values)?),
            Elements::Uniform { keys, stream, per_sample } => {
                Source::Uniform { keys: keys.host::<u32>()?.as_chunks().0, stream, per_sample }
            }
        };
        let reader = Self { source, offset: view.offset, axes, method: Method::Runs };
        Ok(Self { method: reader.best_method(simd), ..reader })
    }

    fn best_method<S: Simd>(&self, simd: S) -> Method<'a> {
        let (axes, Source::Stored(values)) = (&self.axes[..], self.source) else {
            return Method::Runs;
        };
        let moving = axes.iter().rposition(|axis| axis.1 != 0).map_or(0, |last| last + 1);
        let (all, period) = (elements(axes), elements(&axes[..moving]));
        if let (Floats::F32(values), true) = (values, axes[0] == (all, 1)) {
            Method::InPlace(&values[self.offset..])
        } else if all < 4 * BLOCK {
            Method::Runs
        } else if period <= PERIOD && all >= 2 * (period + BLOCK) {
            let mut values = vec![0.0; period];
            self.read_runs(simd, 0, &mut values);
            Method::Repeated { values: values.repeat(BLOCK.div_ceil(period) + 1), period }
        } else if axes[0].0 < MAX_LANES / 2 {
            let (mut offsets, mut inner) = (vec![0], 0);
            loop {
                let (len, stride) = axes[inner];
                let steps = len.min(BLOCK / offsets.len());
                let step = |step: usize| offsets.iter().map(move |offset| offset + step * stride);
                offsets = (0..steps).flat_map(step).collect();
                if steps < len {
                    return Method::Gathered { values, offsets, inner };
                }
                inner += 1;
            }
        } else {
            Method::Runs
        }
    }

    /// The `len` elements from `position` on, if they lie in memory already.
    #[inline(always)]
    pub(super) fn lend(&self, position: usize, len: usize) -> Option<&[f32]> {
        match &self.method {
            Method::InPlace(values) => {
                fetch_next_block(&values[position..]);
                Some(&values[position..][..len])
            }
            Method::Repeated { values, period } => Some(&values[position % period..][..len]),
            Method::Gathered { .. } | Method::Runs => None,
        }
    }

    /// Fills `to` with the elements from `position` on.
    pub(super) fn read<S: Simd>(&self, simd: S, mut position: usize, mut to: &mut [f32]) {
        let Method::Gathered { values, offsets, inner } = &self.method else {
            return self.read_runs(simd, position, to);
        };
        let (step, outer) = (elements(&self.axes[..*inner]), &self.axes[*inner..]);
        while !to.is_empty() {
            let (steps, within) = (position / step, position % step);
            let end = offsets.len().min((outer[0].0 - steps % outer[0].0) * step);
            let len = to.len().min(end - within);
            let (run, tail) = std::mem::take(&mut to).split_at_mut(len);
            let start = self.offset + offset_of(outer, steps);
            run.iter_mut().zip(&offsets[within..]).for_each(|(to, at)| *to = values.at(start + at));
            (to, position) = (tail, position + len);
        }
    }

    fn read_runs<S: Simd>(&self, simd: S, mut position: usize, mut to: &mut [f32]) {
        let ((columns, stride), (rows, pitch)) = (self.axes[0], self.axes[1]);
        vectorised!(simd, move {
            while !to.is_empty() {
                let plane = self.offset + offset_of(&self.axes[2..], position / (columns * rows));
                let (mut row, mut column) = (position / columns % rows, position % columns);
                while row < rows && !to.is_empty() {
                    let len = to.len().min(columns - column);
                    let (run, tail) = std::mem::take(&mut to).split_at_mut(len);
                    self.read_run(simd, (plane + row * pitch + column * stride, stride), run);
                    (to, position, row, column) = (tail, position + len, row + 1, 0);
                }
            }
        });
    }

    #[inline(always)]
    fn read_run<S: Simd>(&self, simd: S, (mut start, stride): (usize, usize), mut to: &mut [f32]) {
        match (self.source, stride) {
            (Source::Stored(values), 0) => {
                let value = simd.splat(values.at(start));
                for_vectors!(S, to.len(), |i| { simd.store(&mut to[i..], value) });
            }
            (Source::Stored(values), 1) => values.read(simd, start, to),
            (Source::Stored(values), _) => {
                for (i, to) in to.iter_mut().enumerate() {
                    *to = values.at(start + i * stride);
                }
            }
            (Source::Uniform { keys, stream, per_sample }, _) => {
                while !to.is_empty() {
                    let (key, first) = (keys[start / per_sample], start % per_sample);
                    let len = to.len().min((per_sample - first).div_ceil(stride.max(1)));
                    let (run, tail) = std::mem::take(&mut to).split_at_mut(len);
                    let mut index = first as u32;
                    for to in run {
                        *to = uniform(key, stream, index);
                        index = index.wrapping_add(stride as u32);
                    }
                    (to, start) = (tail, start + len * stride);
                }
            }
        }
    }
}
