use super::sweep::{Total, plane};
use super::{BLOCK, grid_for, typed};
use crate::cuda::Cuda;
use crate::cuda::runtime::{Arguments, Command, Divisor, Memory, Module, arguments};
use crate::ops::{CenterGrid, CenterLoss, CenterTotals, CrossEntropy, LossKernels, Peaks, Splat};
use crate::{Result, Span, SpanMut};

/// The same on every GPU, because the order of the sums depends on it.
const MOST_BLOCKS: usize = 2048;

fn grid(CenterGrid { dims, stride, unit }: CenterGrid) -> Arguments {
    arguments![plane(dims), Divisor(dims.c), dims.n, stride, unit].reaching(dims.elements())
}

fn boxes(table: Span, images: usize) -> Arguments {
    arguments![table, images, (table.len() - images - 1) * 4 / size_of::<Splat>()]
}

impl Cuda {
    /// Has `launch` leave a row of sums for each of `blocks`, and adds the rows up.
    fn summed(
        &self,
        blocks: usize,
        sums: &SpanMut,
        launch: impl FnOnce(&Memory) -> Result<()>,
    ) -> Result<()> {
        let partials = self.gpu.allocate(4 * blocks * sums.len())?;
        launch(&partials)?;
        self.add_partials(&partials, [blocks, sums.len()], Total::All(sums.into()))
    }
}

impl LossKernels for Cuda {
    fn center_totals(&self, op: CenterTotals) -> Result<()> {
        let blocks = op.grid.dims.pixels().div_ceil(BLOCK).min(MOST_BLOCKS);
        self.summed(blocks, &op.totals, |partials| {
            let all = arguments![grid(op.grid), boxes(op.boxes, op.grid.dims.n), *partials];
            self.gpu.launch(Module::Loss.kernel("center_totals"), [blocks, 1, 1], all)
        })
    }

    fn center_loss(&self, op: CenterLoss) -> Result<()> {
        let blocks = op.logits.len().div_ceil(BLOCK).min(MOST_BLOCKS);
        let kernel = typed(Module::Loss.kernel("center_loss"), op.logits.dtype());
        let weights = [op.focal_weight, op.box_weight].map(|weight| weight * op.ranks as f32);
        let labels =
            arguments![grid(op.grid), boxes(op.boxes, op.grid.dims.n), op.totals, op.scale];
        let maps = arguments![op.logits, op.sides, op.grad_logits, op.grad_sides];
        self.summed(blocks, &op.losses, |partials| {
            self.gpu.launch(kernel, [blocks, 1, 1], arguments![labels, maps, *partials, weights])
        })?;
        // The table's length changes from step to step, which must not keep the backward pass from
        // being replayed.
        self.gpu.flush()
    }

    fn cross_entropy(&self, op: CrossEntropy) -> Result<()> {
        let CrossEntropy { classes, logits, labels, smoothing, scale, loss, grad_logits } = op;
        let (rows, kernel) = (logits.len() / classes, Module::Loss.kernel("cross_entropy"));
        self.summed(rows, &loss, |partials| {
            let all = arguments![logits, labels, scale, grad_logits, *partials, classes, smoothing];
            self.gpu.launch(typed(kernel, logits.dtype()), [rows, 1, 1], all)
        })
    }

    fn peaks(&self, op: Peaks) -> Result<()> {
        let Peaks { logits, sides, count, output, .. } = op;
        let (images, grid) = (op.grid.dims.n, grid(op.grid));
        let kernel = |name| typed(Module::Peaks.kernel(name), logits.dtype());
        let (keys, lengths) =
            (self.gpu.allocate(8 * logits.len())?, self.gpu.allocate(4 * images)?);
        self.gpu.submit(Command::Zero { address: lengths.address, bytes: 4 * images })?;
        let all = arguments![grid, logits, keys, lengths];
        self.gpu.launch(kernel("list_peaks"), grid_for(logits.len()), all)?;
        let chosen = self.gpu.allocate(8 * images * count)?;
        let all = arguments![grid, logits, sides, keys, lengths, chosen, output, count];
        self.gpu.launch(kernel("select_peaks"), [images, 1, 1], all)
    }
}
