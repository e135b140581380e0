use crate::cuda::Cuda;
use crate::cuda::runtime::{Arguments, Module, Pointer, arguments};
use crate::ops::{Algorithm, Update, UpdateKernels, UpdateRule, UpdateTensor};
use crate::{Error, Result};

/// As `CHUNK` in `update.cu`.
const CHUNK: usize = 8192;

/// The fields of a `Tensor` from `algorithm` on.
fn coefficients(UpdateRule { algorithm, lr, weight_decay }: UpdateRule) -> Arguments {
    let (decay, shrink) = match algorithm {
        Algorithm::AdamW { .. } => (0.0, 1.0 - lr * weight_decay),
        _ => (weight_decay, 1.0),
    };
    let (kind, eps, keep, take): (usize, _, _, _) = match algorithm {
        Algorithm::AdamW { betas, eps } | Algorithm::Adam { betas, eps } => {
            (0, eps, betas, betas.map(|beta| 1.0 - beta))
        }
        Algorithm::Sgd { momentum, dampening, nesterov } => {
            let kind = if momentum == 0.0 { 1 } else { 2 + usize::from(nesterov) };
            (kind, 0.0, [momentum, 0.0], [1.0 - dampening, 0.0])
        }
    };
    let [keep, take, log_keep] = [keep, take, keep.map(f64::ln)].map(|pair| pair.map(|x| x as f32));
    arguments![kind, [lr, decay, shrink, eps].map(|x| x as f32), keep, take, log_keep]
}

fn table_row(tensor: &UpdateTensor, first_chunk: usize) -> Option<Vec<u8>> {
    let pointers: [Pointer; 7] = [
        (&tensor.value).into(),
        (&tensor.gradient).into(),
        (&tensor.first_moment).into(),
        (&tensor.second_moment).into(),
        (&tensor.max_second_moment).into(),
        (&tensor.average).into(),
        (&tensor.backup).into(),
    ];
    let aligned = pointers.iter().all(|pointer| pointer.is_aligned());
    let length = tensor.value.len() as u64;
    arguments![pointers, length, first_chunk, aligned, coefficients(tensor.rule)].into_bytes()
}

impl UpdateKernels for Cuda {
    fn update(&self, op: Update) -> Result<()> {
        let (mut rows, mut chunks) = (Vec::new(), 0);
        for tensor in &op.tensors {
            let too_large = || Error::Invalid { operation: "update", reason: "too large".into() };
            rows.extend(table_row(tensor, chunks).ok_or_else(too_large)?);
            chunks += tensor.value.len().div_ceil(CHUNK);
        }
        let table = self.gpu.allocate(rows.len())?;
        self.gpu.upload(&rows, table.address)?;
        let tensors = arguments![table, op.present, op.tensors.len()];
        let (partials, factor) = (self.gpu.allocate(8 * chunks)?, self.gpu.allocate(4)?);
        let launch =
            |name, blocks, all| self.gpu.launch(Module::Update.kernel(name), [blocks, 1, 1], all);

        let all = arguments![tensors, op.status, partials, op.gradient_factor];
        launch("measure_gradients", chunks, all)?;

        let scaling =
            op.scaler.map(|s| [s.growth_factor, s.backoff_factor, s.growth_interval as f32]);
        let factors = [op.gradient_factor, op.max_norm.unwrap_or(f32::INFINITY)];
        let settings = arguments![chunks, factors, scaling.is_some(), scaling.unwrap_or_default()];
        launch(
            "decide_update",
            1,
            arguments![tensors, partials, op.status, op.steps, factor, settings],
        )?;

        let average_rate = (1.0 - op.average_decay) as f32;
        launch(
            "apply_update",
            chunks,
            arguments![tensors, op.status, op.steps, factor, average_rate],
        )?;
        // A step ends here, and the host may now wait for data.
        self.gpu.flush()
    }
}
