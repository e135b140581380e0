use super::conv::{Maps, Order};
use super::sweep::{Epilogue, Sweep, Total, window};
use crate::cuda::Cuda;
use crate::cuda::runtime::{Module, Pointer, arguments};
use crate::ops::{ConvBackward, ConvShape};
use crate::{DType, Result};

/// As `TAPS` in the weight gradient's kernel.
const TAPS_PER_BLOCK: usize = 9;

impl Cuda {
    fn weights_by_tap(&self, shape: &ConvShape, weights: Pointer) -> Result<Maps> {
        let dims = shape.weights();
        self.pack_weights(weights, (dims, dims), DType::F32, Order::ChannelTapFilter)
    }

    pub(super) fn depthwise_forward(
        &self,
        (shape, dtype): (ConvShape, DType),
        input: Maps,
        weights: Pointer,
        epilogue: Epilogue,
    ) -> Result<()> {
        let weights = self.weights_by_tap(&shape, weights)?;
        let (kernel, maps) =
            (Module::Depthwise.kernel("depthwise_forward"), (shape.output(), dtype));
        let window = window(shape.window, shape.input);
        self.sweep_with_epilogue(kernel, maps, input.pointer, epilogue, |sweep, epilogue| {
            arguments![*sweep, window, input.pointer, weights.pointer, epilogue]
        })
    }

    pub(super) fn depthwise_backward(&self, op: ConvBackward, grad: Maps) -> Result<()> {
        let (shape, grad) = (op.shape, grad.pointer);
        let window = window(shape.window, shape.input);
        if let Some(target) = &op.grad_weights {
            let (input, taps) =
                (self.written_out(op.input, shape.input)?, shape.window.size.pow(2));
            let mut sweep =
                Sweep::new(self, shape.output(), op.input.dtype(), &[input.pointer, grad]);
            sweep.grid[2] = taps.div_ceil(TAPS_PER_BLOCK);
            let partials = sweep.partials(self, taps)?;
            let all = arguments![sweep, window, input.pointer, grad, partials];
            sweep.launch(self, Module::Depthwise.kernel("depthwise_weight_gradient"), all)?;
            let total =
                Total::ByChannel { output: target.into(), sums: taps, accumulate: op.accumulate };
            sweep.total(self, &partials, taps, total)?;
        }
        let Some(target) = &op.grad_input else { return Ok(()) };
        let weights = self.weights_by_tap(&shape, (&op.weights).into())?;
        let kernel = Module::Depthwise.kernel("depthwise_input_gradient");
        self.sweep_into_gradient(kernel, shape.input, &[grad], target, |sweep, target| {
            arguments![*sweep, window, grad, weights.pointer, target]
        })
    }
}
