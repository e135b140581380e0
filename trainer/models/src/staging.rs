use railkit_kernels::{Buffer, DType, Device, SpanMut};

use crate::Result;

/// `f32` memory on the device that is kept from step to step, for labels and decoded results.
#[derive(Debug)]
pub struct Staging {
    device: Device,
    buffer: Buffer,
}

impl Staging {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        Ok(Self { device: device.clone(), buffer: device.zeros(DType::F32, 1 << 16)? })
    }

    /// Lends `len` values with stale contents.
    pub fn take(&mut self, len: usize) -> Result<SpanMut<'_>> {
        if len > self.buffer.len() {
            self.buffer = self.device.zeros(DType::F32, len.saturating_mul(2))?;
        }
        Ok(self.buffer.span_mut().slice(0..len)?)
    }
}
