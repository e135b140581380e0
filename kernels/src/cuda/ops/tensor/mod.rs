//! The operations on tensors of any rank.

mod attention;
mod formula;
mod pointwise;
mod sampling;

use super::sweep::Total;
use super::{BLOCK, grid_for};
use crate::cuda::Cuda;
use crate::cuda::runtime::{Argument, Arguments, Command, Divisor, Module, Pointer, arguments};
use crate::ops::{self, Axis, ElementwiseKernels, GatherShape, Reduction, TensorKernels};
use crate::{DType, Result, Span, SpanMut};

/// The threads that a multiprocessor needs to be busy.
const BUSY: usize = 1024;
/// A thread of a reduction takes at least this many elements, if there are as many.
const LEAST_TERMS: usize = 8;

/// As `Array` in `array.cuh`.
#[derive(Clone, Copy, Default)]
struct Array {
    pointer: Pointer,
    is_bf16: bool,
}

impl From<Span<'_>> for Array {
    fn from(span: Span) -> Self {
        Self { pointer: (&span).into(), is_bf16: span.dtype() == DType::Bf16 }
    }
}

impl From<&SpanMut<'_>> for Array {
    fn from(span: &SpanMut) -> Self {
        span.as_span().into()
    }
}

impl Argument for Array {
    fn put(&self, all: &mut Arguments) {
        arguments![self.pointer, self.is_bf16].put(all);
    }
}

fn array(span: impl Into<Array>) -> Array {
    span.into()
}

fn indices(GatherShape { axis, count, whole_rows }: GatherShape, values: Span) -> Arguments {
    arguments![values, Divisor(axis.inner), Divisor(count), axis.len, whole_rows]
        .reaching(axis.outer * count * axis.inner)
}

fn rows(input: Span, gamma: Span, eps: f32) -> (Arguments, [usize; 3]) {
    let rows = input.len() / gamma.len();
    (arguments![array(input), gamma, rows, gamma.len(), eps], [rows.div_ceil(BLOCK / 32), 1, 1])
}

impl Cuda {
    /// Into how many parts work for `threads` is to be split, to keep the GPU busy.
    fn parts_for(&self, threads: usize) -> usize {
        (BUSY * self.gpu.context.multiprocessors / threads.max(1)).max(1)
    }

    /// Has `add` sum into `f32` zeros, which then become `output`.
    fn summing_into(&self, output: SpanMut, add: impl FnOnce(Pointer) -> Result<()>) -> Result<()> {
        let (len, is_f32) = (output.len(), output.dtype() == DType::F32);
        let scratch = (!is_f32).then(|| self.gpu.allocate(4 * len)).transpose()?;
        let sums = scratch.as_ref().map_or(Pointer::from(&output), Pointer::from);
        self.gpu.submit(Command::Zero { address: sums.0, bytes: 4 * len })?;
        add(sums)?;
        if is_f32 {
            return Ok(());
        }
        // SAFETY: the scratch holds `len` floats, and outlives the call that queues their reader.
        let input = unsafe { Span::from_raw(sums.0, len, DType::F32, self.gpu.context.place()) };
        self.convert(ops::Convert { input, output, accumulate: false })
    }

    fn reduce_axis(&self, axis: Axis, is_max: bool, input: Array, output: Array) -> Result<()> {
        let Axis { outer, len, inner } = axis;
        let lanes = inner.next_power_of_two().min(32);
        let team = len.div_ceil(LEAST_TERMS).next_power_of_two().min(BLOCK / lanes);
        let blocks = outer.div_ceil(BLOCK / lanes / team) * inner.div_ceil(lanes);
        let parts = self.parts_for(blocks * BLOCK).min(len / (team * LEAST_TERMS * 4)).max(1);
        let launch = |output: Array| {
            let all = arguments![
                input,
                output,
                outer,
                len,
                inner,
                len.div_ceil(parts),
                lanes,
                team,
                is_max
            ];
            self.gpu.launch(Module::Tensor.kernel("reduce"), [blocks, parts, 1], all)
        };
        if parts == 1 {
            return launch(output);
        }
        let scratch = self.gpu.allocate(4 * outer * parts * inner)?;
        let partials = Array { pointer: (&scratch).into(), is_bf16: false };
        launch(partials)?;
        self.reduce_axis(Axis { len: parts, ..axis }, is_max, partials, output)
    }
}

impl TensorKernels for Cuda {
    fn pointwise(&self, op: ops::Pointwise) -> Result<()> {
        pointwise::launch(self, op)
    }

    fn reduce(&self, ops::Reduce { axis, reduction, input, output }: ops::Reduce) -> Result<()> {
        self.reduce_axis(axis, reduction == Reduction::Max, array(input), array(&output))
    }

    fn gather(&self, op: ops::Gather) -> Result<()> {
        let all = arguments![
            indices(op.shape, op.indices),
            array(op.input),
            array(&op.output),
            op.output.len()
        ];
        self.gpu.launch(Module::Tensor.kernel("gather"), grid_for(op.output.len()), all)
    }

    fn scatter_add(&self, op: ops::ScatterAdd) -> Result<()> {
        let Axis { outer, len, inner } = op.shape.axis;
        let bands = self.parts_for(outer * inner).min(len).min(op.shape.count).max(1);
        let owners = outer * bands * inner;
        self.summing_into(op.output, |sums| {
            let all = arguments![
                indices(op.shape, op.indices),
                array(op.input),
                sums,
                Divisor(bands),
                len.div_ceil(bands),
                owners
            ];
            self.gpu.launch(Module::Tensor.kernel("scatter_add"), grid_for(owners), all)
        })
    }

    fn top_k(&self, ops::TopK { rows, len, count, input, indices }: ops::TopK) -> Result<()> {
        let room = self.gpu.allocate(8 * rows * count)?;
        let all = arguments![array(input), room, indices, len, count];
        self.gpu.launch(Module::Tensor.kernel("top_k"), [rows * count.min(1), 1, 1], all)
    }

    fn matmul(&self, op: ops::MatMul) -> Result<()> {
        let ops::MatMulShape { batch, rows, depth, columns, transposed } = op.shape;
        let left = arguments![array(op.left), rows, !transposed[0]];
        let right = arguments![array(op.right), columns, transposed[1]];
        let grid = [batch * rows.div_ceil(64) * columns.div_ceil(64), 1, 1];
        self.gpu.launch(
            Module::Tensor.kernel("matmul"),
            grid,
            arguments![left, right, array(&op.output), depth],
        )
    }

    fn layer_norm(&self, op: ops::LayerNorm) -> Result<()> {
        let (rows, grid) = rows(op.input, op.gamma, op.eps);
        self.gpu.launch(
            Module::Tensor.kernel("layer_norm"),
            grid,
            arguments![rows, op.beta, array(&op.output)],
        )
    }

    fn layer_norm_backward(&self, op: ops::LayerNormBackward) -> Result<()> {
        let ((rows, grid), width) = (rows(op.input, op.gamma, op.eps), op.gamma.len());
        let count = op.input.len() / width;
        let parts = self.parts_for(width.max(BLOCK)).min(count.div_ceil(LEAST_TERMS));
        let (statistics, partials) =
            (self.gpu.allocate(8 * count)?, self.gpu.allocate(8 * parts * width)?);
        let all =
            || arguments![rows, array(op.grad_output), array(&op.grad_input), statistics, partials];
        self.gpu.launch(Module::Tensor.kernel("layer_norm_input_gradient"), grid, all())?;
        self.gpu.launch(
            Module::Tensor.kernel("layer_norm_affine_gradient"),
            [grid_for(width)[0], parts, 1],
            all(),
        )?;
        self.add_partials(&partials, [parts, 2 * width], Total::All((&op.grad_affine).into()))
    }

    fn attention(&self, op: ops::Attention) -> Result<()> {
        attention::forward(self, op)
    }

    fn attention_backward(&self, op: ops::AttentionBackward) -> Result<()> {
        attention::backward(self, op)
    }

    fn deformable_sample(&self, op: ops::DeformableSample) -> Result<()> {
        sampling::forward(self, op)
    }

    fn deformable_sample_backward(&self, op: ops::DeformableSampleBackward) -> Result<()> {
        sampling::backward(self, op)
    }
}
