//! Floats between a device and the host.

use railkit_kernels::ops::Convert;
use railkit_kernels::{DType, Device, Span, SpanMut, bf16};

use crate::Result;

/// Waits for floats of any type, and copies them to the host.
pub fn download(device: &Device, values: Span) -> Result<Vec<f32>> {
    Ok(match values.dtype() {
        DType::F64 => values.to_f64()?.into_iter().map(|value| value as f32).collect(),
        DType::Bf16 => device.download(values)?.into_iter().map(bf16::to_f32).collect(),
        _ => device.download(values)?,
    })
}

/// Fills `f32` memory, or the reference's `f64`.
pub fn upload(device: &Device, values: &[f32], output: SpanMut) -> Result<()> {
    Ok(match output.dtype() {
        DType::F64 => device.run(Convert { input: values.into(), output, accumulate: false }),
        _ => device.copy(values, output),
    }?)
}
