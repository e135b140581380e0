use super::{Array, array};
use crate::cuda::Cuda;
use crate::cuda::problem::Math;
use crate::cuda::runtime::{Module, Pointer, arguments};
use crate::ops::{Attention, AttentionBackward, AttentionInputs, AttentionShape};
use crate::{Error, Result};

/// As in `attention.cu`.
const OWN: usize = 64;
const PASSING: usize = 32;
const SOFTMAX_BYTES: usize = 16;

/// What differs between the passes.
#[derive(Clone, Copy, Default)]
struct Pass {
    grad_output: Array,
    results: [Array; 3],
    softmaxes: Pointer,
}

/// Launches a kernel whose blocks share out `tokens`.
fn launch(
    cuda: &Cuda,
    name: &'static str,
    tokens: usize,
    inputs: AttentionInputs,
    pass: Pass,
) -> Result<()> {
    let AttentionShape { batch, queries, keys, heads, width } = inputs.shape;
    let is_exact = cuda.math(inputs.query.dtype()) == Math::Exact;
    let (padded, suffixes) = match width {
        ..=32 => (32, ["_tf32_32", "_f32_32"]),
        33..=AttentionShape::WIDEST_ON_CUDA => (64, ["_tf32_64", "_f32_64"]),
        _ => {
            let reason =
                format!("on CUDA a head has at most {} channels", AttentionShape::WIDEST_ON_CUDA);
            return Err(Error::Invalid { operation: "attention", reason });
        }
    };
    let shared = 2 * (OWN + PASSING) * (padded + 4) * 4 + PASSING * SOFTMAX_BYTES;
    let kernel =
        Module::Attention.kernel(name).variant(suffixes[usize::from(is_exact)]).with_shared(shared);

    let blocked = inputs.mask.map(|mask| mask.blocked);
    let steps = [(1, 0), (0, 1)].map(|(sample, query)| {
        inputs.mask.map_or(0, |mask| mask.row(queries, sample, query) * keys)
    });
    let arrays = [array(inputs.query), array(inputs.key), array(inputs.value), pass.grad_output];
    let scale = (width as f64).sqrt().recip() as f32;
    let all = arguments![
        arrays,
        pass.results,
        blocked,
        pass.softmaxes,
        steps,
        queries,
        keys,
        heads,
        width,
        scale
    ];
    let all = all.reaching(blocked.map_or(0, |blocked| blocked.len()));
    cuda.gpu.launch(kernel, [batch * heads, tokens.div_ceil(OWN), 1], all)
}

pub(super) fn forward(cuda: &Cuda, Attention { inputs, output }: Attention) -> Result<()> {
    let pass = Pass { results: [array(&output); 3], ..Pass::default() };
    launch(cuda, "attention", inputs.shape.queries, inputs, pass)
}

pub(super) fn backward(cuda: &Cuda, op: AttentionBackward) -> Result<()> {
    let AttentionShape { batch, queries, keys, heads, .. } = op.inputs.shape;
    let softmaxes = cuda.gpu.allocate(SOFTMAX_BYTES * batch * heads * queries)?;
    let pass = Pass {
        grad_output: array(op.grad_output),
        results: op.gradients.each_ref().map(array),
        softmaxes: (&softmaxes).into(),
    };
    launch(cuda, "attention_query_gradient", queries, op.inputs, pass)?;
    launch(cuda, "attention_key_gradient", keys, op.inputs, pass)
}
