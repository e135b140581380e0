use super::grid_for;
use super::sweep::{Epilogue, statistics};
use crate::cuda::Cuda;
use crate::cuda::runtime::{Module, Pointer, arguments};
use crate::ops::{
    Dims, InputGradient, NormAffine, NormGradientSums, NormKernels, NormSlopes, NormSums,
};
use crate::{DType, Result};

impl Cuda {
    /// Applies an epilogue to maps whose pixels lie `pitch` elements apart.
    pub(super) fn finish(
        &self,
        maps: (Dims, DType),
        (source, pitch): (Pointer, usize),
        epilogue: Epilogue,
    ) -> Result<()> {
        self.sweep_with_epilogue(
            Module::Norm.kernel("finish"),
            maps,
            source,
            epilogue,
            |sweep, last| arguments![*sweep, source, pitch, last],
        )
    }

    /// Hands on a gradient whose pixels lie `pitch` elements apart.
    pub(super) fn deliver(
        &self,
        dims: Dims,
        (source, pitch): (Pointer, usize),
        target: &InputGradient,
    ) -> Result<()> {
        self.sweep_into_gradient(
            Module::Norm.kernel("deliver"),
            dims,
            &[source],
            target,
            |sweep, last| arguments![*sweep, source, pitch, last],
        )
    }
}

impl NormKernels for Cuda {
    fn norm_sums(&self, NormSums { dims, input, sums }: NormSums) -> Result<()> {
        let epilogue = Epilogue { total: Some(statistics(&sums, dims)), ..Epilogue::default() };
        self.finish((dims, input.dtype()), ((&input).into(), dims.c), epilogue)
    }

    fn norm_affine(&self, op: NormAffine) -> Result<()> {
        let NormAffine { sums, gamma, beta, running_mean, running_var, momentum, eps, affine } = op;
        let channels = gamma.len();
        let all = arguments![
            sums,
            gamma,
            beta,
            running_mean,
            running_var,
            affine,
            channels,
            momentum,
            eps
        ];
        self.gpu.launch(Module::Norm.kernel("norm_affine"), grid_for(channels), all)
    }

    fn norm_gradient_sums(
        &self,
        NormGradientSums { dims, grad, activation_backward }: NormGradientSums,
    ) -> Result<()> {
        let source = ((&grad).into(), dims.c);
        let target = InputGradient {
            values: grad,
            accumulate: false,
            activation_backward: Some(activation_backward),
        };
        self.deliver(dims, source, &target)
    }

    fn norm_slopes(&self, op: NormSlopes) -> Result<()> {
        let NormSlopes { sums, batch_sums, affine, grad_gamma, grad_beta, accumulate, slopes } = op;
        let channels = affine.len() / 4;
        let all = arguments![
            sums, batch_sums, affine, grad_gamma, grad_beta, slopes, channels, accumulate
        ];
        self.gpu.launch(Module::Norm.kernel("norm_slopes"), grid_for(channels), all)
    }
}
