//! Dense convolution. The matrix kernels and cuDNN both get the bare product, on channels padded to
//! 16 bytes, so either can stand in for the other. A sweep then does whatever follows.

use super::conv::{Maps, Order};
use super::sweep::{Epilogue, window};
use super::tiling::Tiling;
use super::{grid_for, typed};
use crate::cuda::Cuda;
use crate::cuda::problem::{Math, Pass, Problem};
use crate::cuda::runtime::cudnn::Call;
use crate::cuda::runtime::{Command, Divisor, Module, Pointer, arguments, lock};
use crate::cuda::tuning::Engine;
use crate::ops::{Activation, ConvBackward, ConvShape, Dims};
use crate::{DType, Error, Result};

const FEWEST_PIXELS_PER_BLOCK: usize = 256;
/// As `TapRange` in `dense.cu` needs.
const LARGEST_WINDOW: usize = 127;

/// One pass of a convolution.
#[derive(Clone, Copy)]
struct Job {
    /// With padded channels and filters.
    problem: Problem,
    /// The size of the caller's weights.
    weights: Dims,
    /// The padded input, or for the input's gradient the padded gradient of the output.
    maps: Pointer,
    /// The caller's weights, or for their gradient the padded gradient of the output.
    other: Pointer,
    /// Padded maps, or the caller's weight gradient.
    target: Pointer,
    accumulate: bool,
}

impl Job {
    fn new(pass: Pass, (real, math): (ConvShape, Math), pointers: [Pointer; 3]) -> Self {
        let ([maps, other, target], dtype) = (pointers, math.dtype());
        let (input, filters) = (padded(real.input, dtype), padded(real.output(), dtype).c);
        let problem = Problem { pass, math, shape: ConvShape { input, filters, ..real } };
        Self { problem, weights: real.weights(), maps, other, target, accumulate: false }
    }
}

fn padded(dims: Dims, dtype: DType) -> Dims {
    Dims { c: dims.c.next_multiple_of(16 / dtype.size()), ..dims }
}

/// The 16-byte chunks of a padded pixel.
fn chunks(dims: Dims, math: Math) -> usize {
    dims.c * math.dtype().size() / 16
}

impl Cuda {
    pub(super) fn dense_forward(
        &self,
        (shape, dtype): (ConvShape, DType),
        input: Maps,
        weights: Pointer,
        mut epilogue: Epilogue,
    ) -> Result<()> {
        let input = self.padded_maps(input, shape.input, dtype)?;
        let (dims, output) = (shape.output(), epilogue.output);
        let raw = self.room_for_product(Some(output), dims, dtype)?;
        self.multiply(Job::new(
            Pass::Forward,
            (shape, self.math(dtype)),
            [input.pointer, weights, raw.pointer],
        ))?;

        let Epilogue { scale, bias, residual, activation, .. } = epilogue;
        let changes = scale.or(bias).or(residual).is_some() || activation != Activation::Identity;
        if raw.pointer == output && !changes {
            if epilogue.total.is_none() {
                return Ok(());
            }
            epilogue.output = Pointer::NULL;
        }
        self.finish((dims, dtype), (raw.pointer, padded(dims, dtype).c), epilogue)
    }

    pub(super) fn dense_backward(&self, op: ConvBackward, grad: Maps) -> Result<()> {
        let (shape, dtype) = (op.shape, op.input.dtype());
        let grad = self.padded_maps(grad, shape.output(), dtype)?;
        if let Some(target) = &op.grad_weights {
            let input = self.written_out(op.input, shape.input)?;
            let input = self.padded_maps(input, shape.input, dtype)?;
            let pointers = [input.pointer, grad.pointer, target.into()];
            let job = Job::new(Pass::WeightGradient, (shape, self.math(dtype)), pointers);
            self.multiply(Job { accumulate: op.accumulate, ..job })?;
        }

        let Some(target) = &op.grad_input else { return Ok(()) };
        let values = Pointer::from(&target.values);
        let raw =
            self.room_for_product((!target.accumulate).then_some(values), shape.input, dtype)?;
        let pointers = [grad.pointer, (&op.weights).into(), raw.pointer];
        self.multiply(Job::new(Pass::InputGradient, (shape, self.math(dtype)), pointers))?;
        if raw.pointer == values && target.activation_backward.is_none() {
            return Ok(());
        }
        self.deliver(shape.input, (raw.pointer, padded(shape.input, dtype).c), target)
    }

    fn padded_maps(&self, maps: Maps, dims: Dims, dtype: DType) -> Result<Maps> {
        let wide = padded(dims, dtype);
        if wide == dims && maps.pointer.is_aligned() {
            return Ok(maps);
        }
        let (copy, groups) = (self.scratch(wide, dtype)?, wide.c * dtype.size() / 16);
        let total = groups * dims.pixels();
        let all = arguments![maps.pointer, copy.pointer, Divisor(groups), total, dims.c];
        self.gpu.launch(
            typed(Module::Layout.kernel("pad_channels"), dtype),
            grid_for(total),
            all,
        )?;
        Ok(copy)
    }

    /// The final place, if a padded product can go straight there, or else scratch.
    fn room_for_product(&self, place: Option<Pointer>, dims: Dims, dtype: DType) -> Result<Maps> {
        match place.filter(|place| place.is_aligned() && padded(dims, dtype) == dims) {
            Some(place) => Ok(place.into()),
            None => self.scratch(padded(dims, dtype), dtype),
        }
    }

    fn multiply(&self, job: Job) -> Result<()> {
        let engine = match &mut *lock(&self.tuning) {
            None => Engine::Own,
            Some(tuning) => tuning.choose(job.problem, |engine| {
                // Maps are simply written again, but a trial must not add to a gradient.
                let spare = job.accumulate.then(|| self.scratch(job.weights, DType::F32));
                let spare = spare.transpose()?;
                let target = spare.as_ref().map_or(job.target, |spare| spare.pointer);
                let trial = Job { target, accumulate: false, ..job };
                self.gpu.time(|| self.multiply_on(engine, trial))
            })?,
        };
        self.multiply_on(&engine, job)
    }

    fn multiply_on(&self, engine: &Engine, job: Job) -> Result<()> {
        let (Problem { pass, shape, .. }, dtype) = (job.problem, job.problem.math.dtype());
        let pack =
            |order| self.pack_weights(job.other, (job.weights, shape.weights()), dtype, order);
        let Engine::Cudnn(plan) = engine else {
            return match pass {
                Pass::Forward => self.convolve(job, pack(Order::FilterTapChannel)?),
                Pass::InputGradient => self.convolve(job, pack(Order::ChannelTapFilter)?),
                Pass::WeightGradient => self.weight_gradient(job),
            };
        };
        let call = |other, target| {
            let workspace = self.gpu.allocate(plan.workspace_bytes)?;
            let (plan, workspace) = (plan.clone(), Pointer::from(&workspace));
            self.gpu.submit(Command::Cudnn(Call { plan, maps: job.maps, other, target, workspace }))
        };
        if pass == Pass::WeightGradient {
            let gradient = self.scratch(shape.weights(), dtype)?;
            call(job.other, gradient.pointer)?;
            self.unpack_gradient(job, gradient, dtype, 1)
        } else {
            let weights = pack(Order::FilterTapChannel)?;
            call(weights.pointer, job.target)
        }
    }

    fn convolve(&self, job: Job, weights: Maps) -> Result<()> {
        let Problem { pass, math, shape } = job.problem;
        if shape.window.size > LARGEST_WINDOW {
            let reason = format!("on CUDA a window has at most {LARGEST_WINDOW} taps a side");
            return Err(Error::Invalid { operation: "convolve", reason });
        }
        let transposed = pass == Pass::InputGradient;
        let (from, to, spacing) = match pass {
            Pass::InputGradient => (shape.output(), shape.input, shape.window.stride),
            _ => (shape.input, shape.output(), 1),
        };
        let rows = to.n * to.h.div_ceil(spacing) * to.w.div_ceil(spacing);
        let phases = spacing.min(to.h) * spacing.min(to.w);
        let tiling = Tiling::choose(math, [rows, to.c], phases, self.gpu.context.multiprocessors);
        let ([down, across], chunks) = (tiling.tiles([rows, to.c]), chunks(from, math));
        let operands =
            arguments![window(shape.window, shape.input), job.maps, weights.pointer, job.target];
        let all = arguments![operands, Divisor(chunks), to.n, to.c, transposed];
        let all = all.reaching(from.pixels() * chunks).reaching(shape.weights().elements());
        self.gpu.launch(tiling.kernel("convolve"), [down * across, 1, phases], all)
    }

    fn weight_gradient(&self, job: Job) -> Result<()> {
        let Problem { math, shape, .. } = job.problem;
        let (weights, pixels) = (shape.weights(), shape.output().pixels());
        let (size, processors) =
            ([weights.elements() / weights.n, weights.n], self.gpu.context.multiprocessors);
        let most_parts = pixels.div_ceil(FEWEST_PIXELS_PER_BLOCK);
        let tiling = Tiling::choose(math, size, most_parts, processors);
        let [down, across] = tiling.tiles(size);
        // The pixels are split until the blocks just fill the GPU.
        let wanted = (tiling.resident() * processors / (down * across)).clamp(1, most_parts.max(1));
        let share = pixels.div_ceil(wanted).max(1).next_multiple_of(32);
        let count = pixels.div_ceil(share);
        let parts = self.scratch(Dims { n: count * weights.n, ..weights }, DType::F32)?;
        let [input, output] = [shape.input, shape.output()].map(|dims| chunks(dims, math));
        let operands =
            arguments![window(shape.window, shape.input), job.maps, job.other, parts.pointer];
        let all = arguments![operands, input, output, pixels, share].reaching(weights.elements());
        let all = all.reaching(shape.input.pixels() * input).reaching(pixels * output);
        self.gpu.launch(tiling.kernel("weight_gradient"), [down, across, count], all)?;
        self.unpack_gradient(job, parts, DType::F32, count)
    }

    fn unpack_gradient(&self, job: Job, packed: Maps, dtype: DType, parts: usize) -> Result<()> {
        let (Job { weights, target, accumulate, .. }, wide) = (job, job.problem.shape.weights());
        let (count, part_size, channels) =
            (weights.elements(), wide.elements(), Divisor(weights.c));
        let all = arguments![
            packed.pointer,
            target,
            channels,
            count,
            wide.c,
            part_size,
            parts,
            accumulate
        ];
        self.gpu.launch(
            typed(Module::Layout.kernel("unpack_gradient"), dtype),
            grid_for(count),
            all,
        )
    }
}
