//! The CUDA backend: `runtime` drives the GPU, and `ops` turns each operation into launches of the
//! kernels in `cuda/src`, whose PTX is embedded. Only the driver is needed, and only once a device
//! is opened.

mod nccl;
mod ops;
mod runtime;
mod tuning;

use std::any::Any;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub use nccl::{Communicator, CommunicatorId};
use runtime::{Command, Gpu, lock};
use tuning::Tuning;

use crate::ops::backend::Backend;
use crate::ops::{ConvShape, Kernels};
use crate::{Buffer, DType, Device, Place, Result, Span, SpanMut};

struct Cuda {
    gpu: Arc<Gpu>,
    tuning: Mutex<Option<Tuning>>,
}

/// Whether an environment variable turns something off.
fn is_switched_off(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "0")
}

impl Device {
    /// The number of CUDA devices, which is 0 without a working driver.
    pub fn cuda_count() -> usize {
        runtime::device_count().unwrap_or(0)
    }

    /// An NVIDIA GPU of compute capability 8.0 or more.
    ///
    /// Operations are handed to the GPU in runs, and a run that repeats with the same buffers is
    /// replayed as a CUDA graph. Call [`synchronise`](Self::synchronise) before other code touches
    /// their memory.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Ok(Self::from_gpu(Gpu::open(ordinal, None, !is_switched_off("RAILKIT_CUDA_GRAPHS"))?))
    }

    /// A GPU whose operations go at once to another framework's stream, in order with its work.
    /// Lend that framework's memory with [`Span::from_raw`] and [`SpanMut::from_raw`].
    ///
    /// # Safety
    /// `stream` must be null, for the default stream, or a `CUstream` of this device's primary
    /// context that outlives the device and all its buffers.
    pub unsafe fn cuda_on_stream(ordinal: usize, stream: *mut std::ffi::c_void) -> Result<Self> {
        Ok(Self::from_gpu(Gpu::open(ordinal, Some(stream.cast()), false)?))
    }

    /// From now on, runs each dense convolution on cuDNN where that is faster, and says whether
    /// cuDNN is there to be used. On a CPU it does nothing.
    ///
    /// The first call of each shape is timed both ways. The winners are kept in the file `choices`
    /// and read back from it, so that a resumed run gives the same bits.
    pub fn use_cudnn(&self, choices: &Path) -> Result<bool> {
        let Some(cuda) = self.as_cuda().filter(|_| !is_switched_off("RAILKIT_CUDNN")) else {
            return Ok(false);
        };
        let tuning = Tuning::open(&cuda.gpu, choices)?;
        let found = tuning.is_some();
        *lock(&cuda.tuning) = tuning;
        Ok(found)
    }

    fn from_gpu(gpu: Arc<Gpu>) -> Self {
        Self { backend: Arc::new(Cuda { gpu, tuning: Mutex::new(None) }) }
    }

    fn as_cuda(&self) -> Option<&Cuda> {
        (self.backend.as_ref() as &dyn Any).downcast_ref()
    }
}

impl Kernels for Cuda {}

impl Backend for Cuda {
    fn describe(&self) -> String {
        let cudnn = if lock(&self.tuning).is_some() { ", with cuDNN" } else { "" };
        format!("{} ({}{cudnn})", self.place(), self.gpu.context.name)
    }

    fn place(&self) -> Place {
        self.gpu.context.place()
    }

    fn memory(&self) -> Option<usize> {
        Some(self.gpu.context.total_bytes)
    }

    fn has_bf16(&self) -> bool {
        true
    }

    fn has_tensor_kernels(&self) -> bool {
        false
    }

    fn fuses_input(&self, _: &ConvShape) -> bool {
        false
    }

    fn zeros(&self, dtype: DType, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(dtype.size());
        let memory = self.gpu.allocate(bytes)?;
        self.gpu.submit(Command::Zero { address: memory.address, bytes })?;
        Ok(Buffer::new(Box::new(memory), dtype, len, self.place()))
    }

    fn copy(&self, from: Span, to: SpanMut) -> Result<()> {
        let (from, to) = (from.bytes(), to.bytes());
        let (source, target) = (from.address(), to.as_span().address());
        match (from.place(), to.as_span().place()) {
            (Place::Host, Place::Host) => to.host::<u8>()?.copy_from_slice(from.host()?),
            (Place::Host, _) => self.gpu.upload(from.host()?, target)?,
            (_, Place::Host) => self.gpu.download(source, to.host()?)?,
            _ => self.gpu.submit(Command::Copy { source, target, bytes: from.len() })?,
        }
        Ok(())
    }

    fn synchronise(&self) -> Result<()> {
        self.gpu.synchronise()
    }
}
