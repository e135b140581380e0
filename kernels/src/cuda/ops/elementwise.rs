use super::grid_for;
use super::sweep::{Sweep, Width, maps_of};
use crate::cuda::Cuda;
use crate::cuda::runtime::{Command, Module, Pointer, arguments};
use crate::ops::{
    Activation, ClampBackward, Combine, Convert, Dims, ElementwiseKernels, NormalisePixels,
    Operand, Zero,
};
use crate::{DType, Result};

impl Cuda {
    pub(super) fn combine_into(
        &self,
        dims: Dims,
        (input, residual): (Operand, Option<Operand>),
        activation: Activation,
        output: Pointer,
    ) -> Result<()> {
        let maps = [maps_of(Some(input)), maps_of(residual), output];
        let sweep = Sweep::new(self, dims, input.dtype(), &maps);
        let all = arguments![sweep, Some(input), residual, activation, output];
        sweep.launch(self, Module::Elementwise.kernel("combine"), all)
    }
}

impl ElementwiseKernels for Cuda {
    fn combine(&self, op: Combine) -> Result<()> {
        self.combine_into(op.dims, (op.input, op.residual), op.activation, (&op.output).into())
    }

    fn clamp_backward(&self, op: ClampBackward) -> Result<()> {
        let ClampBackward { activation, output, grad } = op;
        let width = Width::new(grad.dtype(), grad.len(), &[(&output).into(), (&grad).into()]);
        let groups = grad.len() / width.elements;
        let kernel = width.of(Module::Elementwise.kernel("activation_backward"));
        self.gpu.launch(
            kernel,
            grid_for(groups),
            arguments![groups as u64, activation, output, grad],
        )
    }

    fn convert(&self, Convert { input, output, accumulate }: Convert) -> Result<()> {
        let width = Width::new(output.dtype(), input.len(), &[(&input).into(), (&output).into()]);
        let groups = input.len() / width.elements;
        let all =
            arguments![groups as u64, input, output, input.dtype() == DType::Bf16, accumulate];
        self.gpu.launch(width.of(Module::Elementwise.kernel("convert")), grid_for(groups), all)
    }

    fn zero(&self, Zero(output): Zero) -> Result<()> {
        let output = output.into_span();
        self.gpu.submit(Command::Zero { address: output.address(), bytes: output.byte_len() })
    }

    fn normalise_pixels(&self, op: NormalisePixels) -> Result<()> {
        let NormalisePixels { pixels, scale, shift, output } = op;
        let width = Width::new(output.dtype(), output.len(), &[(&pixels).into(), (&output).into()]);
        let groups = output.len() / width.elements;
        let kernel = width.of(Module::Elementwise.kernel("normalise_pixels"));
        let all = arguments![groups as u64, pixels, output, scale, shift];
        self.gpu.launch(kernel, grid_for(groups), all)
    }
}
