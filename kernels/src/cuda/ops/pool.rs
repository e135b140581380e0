use super::sweep::{Sweep, maps_of, plane, window};
use crate::Result;
use crate::cuda::Cuda;
use crate::cuda::runtime::{Arguments, Divisor, Module, arguments};
use crate::ops::{
    AveragePool, AveragePoolBackward, Dims, MaxPool, MaxPoolBackward, PoolKernels, Upsample,
    UpsampleBackward,
};

/// The two planes of an upsampling, whose kernels multiply their sides.
fn planes(from: Dims, to: Dims) -> Arguments {
    let largest = (from.h + 1).saturating_mul(to.h).max((from.w + 1).saturating_mul(to.w));
    arguments![plane(from), plane(to)].reaching(largest)
}

impl PoolKernels for Cuda {
    fn max_pool(&self, op: MaxPool) -> Result<()> {
        let maps = [maps_of(Some(op.input)), (&op.output).into(), (&op.winners).into()];
        let sweep = Sweep::new(self, op.window.output(op.dims), op.input.dtype(), &maps);
        let window = window(op.window, op.dims);
        let all = arguments![sweep, window, Some(op.input), op.output, op.winners];
        sweep.launch(self, Module::Pool.kernel("max_pool"), all)
    }

    fn max_pool_backward(&self, op: MaxPoolBackward) -> Result<()> {
        let kernel = Module::Pool.kernel("max_pool_backward");
        let sources = [(&op.winners).into(), (&op.grad_output).into()];
        self.sweep_into_gradient(kernel, op.dims, &sources, &op.grad_input, |sweep, target| {
            arguments![*sweep, window(op.window, op.dims), op.winners, op.grad_output, target]
        })
    }

    fn average_pool(&self, AveragePool { dims, input, output }: AveragePool) -> Result<()> {
        let mut sweep =
            Sweep::new(self, Dims { n: 1, ..dims }, input.dtype(), &[maps_of(Some(input))]);
        sweep.grid[0] = dims.n;
        let all = arguments![sweep, Some(input), output];
        sweep.launch(self, Module::Pool.kernel("average_pool"), all)
    }

    fn average_pool_backward(&self, op: AveragePoolBackward) -> Result<()> {
        let kernel = Module::Pool.kernel("average_pool_backward");
        let sources = [(&op.grad_output).into()];
        self.sweep_into_gradient(kernel, op.dims, &sources, &op.grad_input, |sweep, target| {
            arguments![*sweep, Divisor(op.dims.h * op.dims.w), op.grad_output, target]
        })
    }

    fn upsample(&self, Upsample { from, to, input, lateral, output }: Upsample) -> Result<()> {
        let maps = [maps_of(Some(input)), maps_of(lateral), (&output).into()];
        let sweep = Sweep::new(self, to, input.dtype(), &maps);
        let all = arguments![sweep, planes(from, to), Some(input), lateral, output];
        sweep.launch(self, Module::Pool.kernel("upsample"), all)
    }

    fn upsample_backward(&self, op: UpsampleBackward) -> Result<()> {
        let kernel = Module::Pool.kernel("upsample_backward");
        let sources = [(&op.grad_output).into()];
        self.sweep_into_gradient(kernel, op.from, &sources, &op.grad_input, |sweep, target| {
            arguments![*sweep, planes(op.from, op.to), op.grad_output, target]
        })
    }
}
