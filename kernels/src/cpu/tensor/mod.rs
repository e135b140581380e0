//! The operations on tensors of any rank. All of them compute in `f32`, on blocks that they read
//! into a thread's scratch memory, so the types in memory cost no further code.

mod attention;
mod floats;
mod index;
mod layer_norm;
mod math;
mod matmul;
mod pointwise;
mod reduce;
mod rows;
mod sampling;
mod softmax;
mod taps;
mod view;

use super::Cpu;
use crate::Result;
use crate::ops::{self, TensorKernels};

macro_rules! kernels {
    ($($method:ident: $operation:ident => $kernel:path),*) => {$(
        fn $method(&self, operation: ops::$operation) -> Result<()> {
            with_simd!(self, |simd| $kernel(simd, &self.workers, operation))
        }
    )*};
}

impl TensorKernels for Cpu {
    kernels!(
        pointwise: Pointwise => pointwise::run,
        reduce: Reduce => reduce::run,
        gather: Gather => index::gather,
        scatter_add: ScatterAdd => index::scatter_add,
        top_k: TopK => index::top_k,
        matmul: MatMul => matmul::run,
        layer_norm: LayerNorm => layer_norm::forward,
        layer_norm_backward: LayerNormBackward => layer_norm::backward,
        attention: Attention => attention::forward,
        attention_backward: AttentionBackward => attention::backward,
        deformable_sample: DeformableSample => sampling::forward,
        deformable_sample_backward: DeformableSampleBackward => sampling::backward
    );
}
