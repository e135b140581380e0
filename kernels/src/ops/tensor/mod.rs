//! Operations on row-major tensors of any rank, which may be empty.
//!
//! Each argument has a float type of its own. Indices and truth values are floats too: whole
//! numbers up to [`MAX_INDEX`], and zero for false.

mod attention;
mod function;
mod index;
mod layer_norm;
mod matmul;
mod pointwise;
mod reduce;
mod sampling;

pub use attention::{Attention, AttentionBackward, AttentionInputs, AttentionMask, AttentionShape};
pub use function::{Binary, Unary};
pub use index::{Gather, GatherShape, MAX_INDEX, ScatterAdd, TopK};
pub use layer_norm::{LayerNorm, LayerNormBackward};
pub use matmul::{MatMul, MatMulShape};
pub(crate) use pointwise::uniform;
pub use pointwise::{Elements, Pointwise, Strided, Term};
pub use reduce::{Axis, Reduce, Reduction};
pub use sampling::{
    DeformableSample, DeformableSampleBackward, SamplingInputs, SamplingLevel, SamplingShape,
};

operations!(TensorKernels {
    pointwise: Pointwise<'_>,
    reduce: Reduce<'_>,
    gather: Gather<'_>,
    scatter_add: ScatterAdd<'_>,
    top_k: TopK<'_>,
    matmul: MatMul<'_>,
    layer_norm: LayerNorm<'_>,
    layer_norm_backward: LayerNormBackward<'_>,
    attention: Attention<'_>,
    attention_backward: AttentionBackward<'_>,
    deformable_sample: DeformableSample<'_>,
    deformable_sample_backward: DeformableSampleBackward<'_>,
});
