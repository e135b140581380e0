//! The host's side of `sweep.cuh`: a pass over feature maps, and the sums that it leaves.

use super::BLOCK;
use crate::cuda::Cuda;
use crate::cuda::runtime::{
    Argument, Arguments, Divisor, Kernel, Memory, Module, Pointer, arguments,
};
use crate::ops::{Activation, ActivationBackward, Dims, InputGradient, Operand, Window};
use crate::{DType, Result, Span, SpanMut};

/// The order of sums rests on the number of blocks, and so on the model of GPU.
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;
const MOST_LANES: usize = 32;
const FEWEST_PIXELS_PER_THREAD: usize = 4;

/// How many elements a thread takes at a time: 16 bytes if `count` and all `maps` allow it.
#[derive(Clone, Copy)]
pub(super) struct Width {
    pub(super) elements: usize,
    suffix: &'static str,
}

impl Width {
    pub(super) fn new(dtype: DType, count: usize, maps: &[Pointer]) -> Self {
        let wide = 16 / dtype.size();
        let is_wide = count.is_multiple_of(wide) && maps.iter().all(|map| map.is_aligned());
        let suffixes = match dtype {
            DType::Bf16 => ["_bf16x1", "_bf16x8"],
            _ => ["_f32x1", "_f32x4"],
        };
        Self { elements: if is_wide { wide } else { 1 }, suffix: suffixes[usize::from(is_wide)] }
    }

    pub(super) fn of(self, kernel: Kernel) -> Kernel {
        kernel.variant(self.suffix)
    }
}

/// One address that is aligned only if all these are.
fn joined(maps: &[Pointer]) -> Pointer {
    Pointer(maps.iter().fold(0, |bits, map| bits | map.0))
}

/// Stands for an operand's maps in [`Sweep::new`].
pub(super) fn maps_of(operand: Option<Operand>) -> Pointer {
    match operand {
        None => Pointer::NULL,
        Some(Operand::Plain(input) | Operand::Normalised { input, .. }) => (&input).into(),
        Some(Operand::NormGradient { grad, input, .. }) => {
            joined(&[(&grad).into(), (&input).into()])
        }
    }
}

pub(super) struct Sweep {
    dims: Dims,
    lanes: usize,
    width: Width,
    pub(super) grid: [usize; 3],
}

impl Sweep {
    /// `maps` are all the feature maps that the kernel reads or writes.
    pub(super) fn new(cuda: &Cuda, dims: Dims, dtype: DType, maps: &[Pointer]) -> Self {
        let most_blocks = BLOCKS_PER_MULTIPROCESSOR * cuda.gpu.context.multiprocessors;
        let width = Width::new(dtype, dims.c, maps);
        let groups = dims.c / width.elements;
        let tiles = groups.div_ceil(MOST_LANES);
        let lanes = groups.div_ceil(tiles);
        let blocks = dims.pixels().div_ceil(BLOCK / lanes * FEWEST_PIXELS_PER_THREAD);
        Self { dims, lanes, width, grid: [blocks.min((most_blocks / tiles).max(1)), tiles, 1] }
    }

    pub(super) fn launch(&self, cuda: &Cuda, kernel: Kernel, all: Arguments) -> Result<()> {
        cuda.gpu.launch(self.width.of(kernel), self.grid, all)
    }

    /// Room for every block's part of `sums` values per channel.
    pub(super) fn partials(&self, cuda: &Cuda, sums: usize) -> Result<Memory> {
        cuda.gpu.allocate(self.grid[0] * sums * self.dims.c * 4)
    }

    /// Adds up the blocks' parts of `sums` values per channel.
    pub(super) fn total(
        &self,
        cuda: &Cuda,
        parts: &Memory,
        sums: usize,
        total: Total,
    ) -> Result<()> {
        cuda.add_partials(parts, [self.grid[0], sums * self.dims.c], total)
    }
}

impl Argument for Sweep {
    fn put(&self, all: &mut Arguments) {
        arguments![self.dims.pixels(), self.dims.c, self.lanes].put(all);
    }
}

/// Where the sums of rows of partials go.
pub(super) enum Total {
    All(Pointer),
    /// All, and then the number of pixels.
    Statistics(Pointer, usize),
    /// The first of two sums per channel, added to what is there if `accumulate`.
    First {
        output: Pointer,
        accumulate: bool,
    },
    /// All `sums` of one channel side by side.
    ByChannel {
        output: Pointer,
        sums: usize,
        accumulate: bool,
    },
}

/// What follows a convolution.
#[derive(Default)]
pub(super) struct Epilogue<'a> {
    pub(super) scale: Option<Span<'a>>,
    pub(super) bias: Option<Span<'a>>,
    pub(super) residual: Option<Span<'a>>,
    pub(super) activation: Activation,
    pub(super) output: Pointer,
    pub(super) total: Option<Total>,
}

impl Cuda {
    pub(super) fn add_partials(
        &self,
        partials: &Memory,
        [rows, pitch]: [usize; 2],
        total: Total,
    ) -> Result<()> {
        let (output, columns, interleave, accumulate, pixels) = match total {
            Total::All(output) => (output, pitch, 1, false, 0.0),
            Total::Statistics(output, pixels) => (output, pitch, 1, false, pixels as f32),
            Total::First { output, accumulate } => (output, pitch / 2, 1, accumulate, 0.0),
            Total::ByChannel { output, sums, accumulate } => (output, pitch, sums, accumulate, 0.0),
        };
        let all =
            arguments![*partials, output, rows, pitch, columns, interleave, accumulate, pixels];
        self.gpu.launch(Module::Norm.kernel("add_partials"), [columns.div_ceil(8), 1, 1], all)
    }

    /// Runs a kernel whose struct `fields` makes from the sweep and an `Epilogue`.
    pub(super) fn sweep_with_epilogue(
        &self,
        kernel: Kernel,
        (dims, dtype): (Dims, DType),
        source: Pointer,
        epilogue: Epilogue,
        fields: impl FnOnce(&Sweep, Arguments) -> Arguments,
    ) -> Result<()> {
        let Epilogue { scale, bias, residual, activation, output, total } = epilogue;
        let sweep = Sweep::new(self, dims, dtype, &[source, (&residual).into(), output]);
        let partials = total.as_ref().map(|_| sweep.partials(self, 2)).transpose()?;
        let last = arguments![scale, bias, residual, output, partials, activation];
        sweep.launch(self, kernel, fields(&sweep, last))?;
        partials.zip(total).map_or(Ok(()), |(parts, total)| sweep.total(self, &parts, 2, total))
    }

    /// Runs a kernel whose struct `fields` makes from the sweep and an `InputGradient`.
    pub(super) fn sweep_into_gradient(
        &self,
        kernel: Kernel,
        dims: Dims,
        sources: &[Pointer],
        target: &InputGradient,
        fields: impl FnOnce(&Sweep, Arguments) -> Arguments,
    ) -> Result<()> {
        let InputGradient { values, accumulate, activation_backward } = target;
        let (input, affine, output, activation) = match activation_backward {
            Some(ActivationBackward { input, affine, output, activation, .. }) => {
                (Some(*input), Some(*affine), *output, *activation)
            }
            None => Default::default(),
        };
        let maps = [joined(sources), values.into(), (&input).into(), (&output).into()];
        let sweep = Sweep::new(self, dims, values.dtype(), &maps);
        let total = activation_backward.as_ref().map(|backward| statistics(&backward.sums, dims));
        let partials = total.as_ref().map(|_| sweep.partials(self, 2)).transpose()?;
        let last = arguments![*values, input, affine, output, partials, activation, *accumulate];
        sweep.launch(self, kernel, fields(&sweep, last))?;
        partials.zip(total).map_or(Ok(()), |(parts, total)| sweep.total(self, &parts, 2, total))
    }
}

pub(super) fn statistics(sums: &SpanMut, dims: Dims) -> Total {
    Total::Statistics(sums.into(), dims.pixels())
}

impl Argument for Activation {
    fn put(&self, all: &mut Arguments) {
        <[f32; 2]>::from(self.bounds()).put(all);
    }
}

impl Argument for Option<Operand<'_>> {
    fn put(&self, all: &mut Arguments) {
        let (null, plain) = (Pointer::NULL, Activation::Identity);
        match *self {
            None => arguments![null, null, null, plain],
            Some(Operand::Plain(values)) => arguments![values, null, null, plain],
            Some(Operand::Normalised { input, affine, activation }) => {
                arguments![input, null, affine, activation]
            }
            Some(Operand::NormGradient { grad, input, slopes }) => {
                arguments![grad, input, slopes, plain]
            }
        }
        .put(all);
    }
}

pub(super) fn plane(dims: Dims) -> Arguments {
    arguments![Divisor(dims.h), Divisor(dims.w)].reaching(dims.pixels())
}

pub(super) fn window(window: Window, input: Dims) -> Arguments {
    let Window { size, stride, padding } = window;
    arguments![plane(input), plane(window.output(input)), size, stride, padding, Divisor(stride)]
}
