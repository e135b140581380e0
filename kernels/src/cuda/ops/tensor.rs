//! The operations on tensors of any rank have no CUDA kernels, and say so.

use crate::cuda::Cuda;
use crate::ops::backend::Backend;
use crate::ops::{self, TensorKernels};
use crate::{Error, Result};

macro_rules! unsupported {
    ($($method:ident: $operation:ident),*) => {$(
        fn $method(&self, _: ops::$operation) -> Result<()> {
            Err(Error::Unsupported { operation: stringify!($method), place: self.place() })
        }
    )*};
}

impl TensorKernels for Cuda {
    unsupported!(
        pointwise: Pointwise,
        reduce: Reduce,
        gather: Gather,
        scatter_add: ScatterAdd,
        top_k: TopK,
        matmul: MatMul,
        layer_norm: LayerNorm,
        layer_norm_backward: LayerNormBackward,
        attention: Attention,
        attention_backward: AttentionBackward,
        deformable_sample: DeformableSample,
        deformable_sample_backward: DeformableSampleBackward
    );
}
