//! What dense and depthwise convolutions share: operands written out, and weights repacked.

use super::sweep::{Epilogue, Total, statistics};
use super::{grid_for, typed};
use crate::cuda::Cuda;
use crate::cuda::runtime::{Divisor, Memory, Module, Pointer, arguments};
use crate::ops::{Activation, ConvBackward, ConvForward, ConvKernels, Dims, Operand};
use crate::{DType, Result};

/// Feature maps with nothing pending, in the caller's memory or in scratch.
pub(super) struct Maps {
    pub(super) pointer: Pointer,
    _scratch: Option<Memory>,
}

impl From<Pointer> for Maps {
    fn from(pointer: Pointer) -> Self {
        Self { pointer, _scratch: None }
    }
}

/// The order of packed weights, from the outermost index to the innermost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    FilterTapChannel,
    ChannelTapFilter,
}

impl Cuda {
    pub(super) fn scratch(&self, dims: Dims, dtype: DType) -> Result<Maps> {
        let memory = self.gpu.allocate(dims.elements() * dtype.size())?;
        Ok(Maps { pointer: (&memory).into(), _scratch: Some(memory) })
    }

    pub(super) fn written_out(&self, operand: Operand, dims: Dims) -> Result<Maps> {
        if let Operand::Plain(values) = operand {
            return Ok(Pointer::from(&values).into());
        }
        let maps = self.scratch(dims, operand.dtype())?;
        self.combine_into(dims, (operand, None), Activation::Identity, maps.pointer)?;
        Ok(maps)
    }

    /// Weights of size `real` as `dtype`, padded with zeros to the size `padded`.
    pub(super) fn pack_weights(
        &self,
        weights: Pointer,
        (real, padded): (Dims, Dims),
        dtype: DType,
        order: Order,
    ) -> Result<Maps> {
        let (packed, transposed) = (self.scratch(padded, dtype)?, order == Order::ChannelTapFilter);
        let groups = |length: usize| length.div_ceil(16 / dtype.size());
        let (down, across, inner) = match transposed {
            true => (groups(padded.n), padded.c, padded.n),
            false => (padded.n, groups(padded.c), padded.c),
        };
        let (taps, count) = (real.h * real.w, down * real.h * real.w * across);
        let sizes = arguments![Divisor(taps), Divisor(across), count, real.n, real.c, inner];
        let all =
            arguments![weights, packed.pointer, sizes, transposed].reaching(padded.elements());
        self.gpu.launch(
            typed(Module::Layout.kernel("pack_weights"), dtype),
            grid_for(count),
            all,
        )?;
        Ok(packed)
    }
}

impl ConvKernels for Cuda {
    fn conv_forward(&self, op: ConvForward) -> Result<()> {
        let ConvForward { shape, scale, bias, residual, activation, .. } = op;
        let (dtype, input) = (op.input.dtype(), self.written_out(op.input, shape.input)?);
        let output = (&op.output).into();
        let total = op.sums.as_ref().map(|sums| statistics(sums, shape.output()));
        let epilogue = Epilogue { scale, bias, residual, activation, output, total };
        let forward = if shape.depthwise { Self::depthwise_forward } else { Self::dense_forward };
        forward(self, (shape, dtype), input, (&op.weights).into(), epilogue)
    }

    fn conv_backward(&self, op: ConvBackward) -> Result<()> {
        let (dims, dtype) = (op.shape.output(), op.input.dtype());
        let grad = self.written_out(op.grad_output, dims)?;
        if let Some(grad_bias) = &op.grad_bias {
            let total = Some(Total::First { output: grad_bias.into(), accumulate: op.accumulate });
            let epilogue = Epilogue { total, ..Epilogue::default() };
            self.finish((dims, dtype), (grad.pointer, dims.c), epilogue)?;
        }
        let backward =
            if op.shape.depthwise { Self::depthwise_backward } else { Self::dense_backward };
        backward(self, op, grad)
    }
}
