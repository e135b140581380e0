//! The geometry that a convolution and its input gradient share.
//!
//! Both compute a patch of a target from a band of a source. The input gradient of a convolution
//! with stride `s` falls into `s * s` phases: the pixels of one phase use the same few taps, on
//! neighbouring source pixels, so no product with an inserted zero is ever computed.

use crate::cpu::patch::Patch;
use crate::cpu::walk::Walk;
use crate::ops::Window;

pub(in crate::cpu) struct Sweep {
    /// A cell is `target_step` target pixels on a side, and `source_step` source pixels.
    pub target_step: usize,
    source_step: usize,
    /// Where the first cell's source pixels start, and how many a cell reads on a side.
    start: isize,
    extent: usize,
    pub phases: Vec<Phase>,
}

pub(in crate::cpu) struct Phase {
    /// Row and column within a cell.
    target: [usize; 2],
    /// Row and column of the first tap within the cell's source pixels.
    source: [usize; 2],
    /// Rows and columns of taps.
    pub size: [usize; 2],
    /// For each tap, row by row, its index in the kernel.
    pub taps: Vec<usize>,
}

/// Where a phase's pixels lie in scratch memory: the first offset, and a walk over the rest.
pub(in crate::cpu) type Places = (usize, Walk);

impl Sweep {
    pub(in crate::cpu) fn forward(window: Window) -> Self {
        let Window { size, stride, padding } = window;
        let taps = (0..size * size).collect();
        let phases = vec![Phase { target: [0; 2], source: [0; 2], size: [size; 2], taps }];
        Self {
            target_step: 1,
            source_step: stride,
            start: -(padding as isize),
            extent: size,
            phases,
        }
    }

    pub(in crate::cpu) fn backward(window: Window) -> Self {
        let Window { size, stride, padding } = window;
        // Along one axis: the kernel indices that reach an offset, and their first source pixel.
        let axis = |offset: usize| {
            let mut taps: Vec<_> = ((offset + padding) % stride..size).step_by(stride).collect();
            taps.reverse();
            (((offset + padding) / stride + 1) as isize - taps.len() as isize, taps)
        };
        let axes: Vec<_> = (0..stride).map(axis).collect();
        let used = || axes.iter().filter(|(_, taps)| !taps.is_empty());
        let start = used().map(|(first, _)| *first).min().unwrap_or(0);
        let end = used().map(|(first, taps)| first + taps.len() as isize).max().unwrap_or(1);
        let phase = |index: usize| {
            let target = [index / stride, index % stride];
            let [(top, rows), (left, columns)] = target.map(|offset| &axes[offset]);
            let taps: Vec<_> =
                rows.iter().flat_map(|y| columns.iter().map(move |x| y * size + x)).collect();
            let source = if taps.is_empty() { [0; 2] } else { [top - start, left - start] };
            Phase {
                target,
                source: source.map(|i| i as usize),
                size: [rows.len(), columns.len()],
                taps,
            }
        };
        let phases = (0..stride * stride).map(phase).collect();
        Self { target_step: stride, source_step: 1, start, extent: (end - start) as usize, phases }
    }

    /// The source pixels of a target patch that starts on a cell.
    pub(in crate::cpu) fn band(&self, patch: Patch) -> Patch {
        let start =
            |at: isize| at / self.target_step as isize * self.source_step as isize + self.start;
        let len =
            |len: usize| (len.div_ceil(self.target_step) - 1) * self.source_step + self.extent;
        Patch { y: start(patch.y), x: start(patch.x), h: len(patch.h), w: len(patch.w), ..patch }
    }

    /// The phase's pixels within `patch`, whose pixels are `pitch` apart.
    pub(in crate::cpu) fn targets(&self, phase: &Phase, patch: Patch, pitch: usize) -> Places {
        self.places(phase, patch, phase.target, (patch.w, pitch), self.target_step)
    }

    /// For each of those, its first tap within the patch's band.
    pub(in crate::cpu) fn sources(&self, phase: &Phase, patch: Patch, pitch: usize) -> Places {
        self.places(phase, patch, phase.source, (self.band(patch).w, pitch), self.source_step)
    }

    fn places(
        &self,
        phase: &Phase,
        patch: Patch,
        [y, x]: [usize; 2],
        (width, pitch): (usize, usize),
        step: usize,
    ) -> Places {
        let count = |len: usize, offset| len.saturating_sub(offset).div_ceil(self.target_step);
        let (runs, run) = (count(patch.h, phase.target[0]), count(patch.w, phase.target[1]));
        (
            (y * width + x) * pitch,
            Walk { runs, outer: step * width * pitch, run, inner: step * pitch },
        )
    }
}
