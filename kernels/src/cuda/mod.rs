//! The CUDA backend: `runtime` drives the GPU, and `ops` turns each operation into launches of the
//! kernels in `cuda/src`, whose PTX is embedded. Only the driver is needed, and only once a device
//! is opened.

mod nccl;
mod ops;
mod problem;
mod runtime;
mod tuning;

use std::any::Any;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use nccl::{Communicator, CommunicatorId};
use problem::Math;
pub use runtime::Replays;
use runtime::cudnn::Handle;
use runtime::{Command, Gpu, lock};
use tuning::Tuning;

use crate::memory::Owner;
use crate::ops::backend::Backend;
use crate::ops::{ConvShape, Kernels};
use crate::{Buffer, DType, Device, Place, Result, Span, SpanMut};

struct Cuda {
    gpu: Arc<Gpu>,
    allows_tf32: AtomicBool,
    tuning: Mutex<Option<Tuning>>,
}

impl Cuda {
    fn math(&self, dtype: DType) -> Math {
        match dtype {
            DType::Bf16 => Math::Bf16,
            _ if self.allows_tf32.load(Ordering::Relaxed) => Math::Tf32,
            _ => Math::Exact,
        }
    }
}

/// What [`Device::use_cudnn`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cudnn {
    /// This version is in use.
    Version(String),
    /// The device is no GPU, or `RAILKIT_CUDNN` is 0.
    Unwanted,
    /// Why it cannot be used. The own kernels do all the work.
    Unusable(String),
}

/// Whether an environment variable turns something off.
fn is_switched_off(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "0")
}

impl Device {
    /// The number of CUDA devices. It is 0 without a driver, and an error with a broken one.
    pub fn cuda_count() -> Result<usize> {
        Ok(runtime::device_count()?.unwrap_or(0))
    }

    /// An NVIDIA GPU of compute capability 7.5 or more. Each call opens a queue of its own, which
    /// takes only its own buffers; clone the device to share them.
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

    /// From now on, runs each dense convolution on cuDNN 9 where that is faster.
    ///
    /// The first call of each shape is timed both ways. The winners are kept in the file `choices`
    /// and read back from it, so that a resumed run gives the same bits.
    pub fn use_cudnn(&self, choices: &Path) -> Result<Cudnn> {
        let Some(cuda) = self.as_cuda().filter(|_| !is_switched_off("RAILKIT_CUDNN")) else {
            return Ok(Cudnn::Unwanted);
        };
        let handle = match Handle::open(&cuda.gpu)? {
            Ok(handle) => handle,
            Err(cause) => return Ok(Cudnn::Unusable(cause)),
        };
        let version = handle.version();
        *lock(&cuda.tuning) = Some(Tuning::new(&cuda.gpu, handle, choices)?);
        Ok(Cudnn::Version(version))
    }

    /// Whether a GPU may round the `f32` operands of dense convolutions and linear layers to TF32's
    /// 11 bits, for its tensor cores. It may from the start, as for PyTorch's convolutions, unless
    /// `NVIDIA_TF32_OVERRIDE` is 0. It holds for all clones. Returns whether TF32 is now in use.
    pub fn allow_tf32(&self, allowed: bool) -> bool {
        let Some(cuda) = self.as_cuda() else { return false };
        let in_use = allowed && cuda.has_bf16() && !is_switched_off("NVIDIA_TF32_OVERRIDE");
        cuda.allows_tf32.store(in_use, Ordering::Relaxed);
        in_use
    }

    /// How much of the work so far was replayed from CUDA graphs; `None` on a CPU.
    pub fn replays(&self) -> Option<Replays> {
        Some(self.as_cuda()?.gpu.replays())
    }

    fn from_gpu(gpu: Arc<Gpu>) -> Self {
        let cuda = Cuda { gpu, allows_tf32: false.into(), tuning: Mutex::new(None) };
        let device = Self { backend: Arc::new(cuda) };
        device.allow_tf32(true);
        device
    }

    fn as_cuda(&self) -> Option<&Cuda> {
        (self.backend.as_ref() as &dyn Any).downcast_ref()
    }
}

impl Kernels for Cuda {}

impl Backend for Cuda {
    fn describe(&self) -> String {
        let tf32 = if self.math(DType::F32) == Math::Tf32 { ", TF32" } else { "" };
        let cudnn = lock(&self.tuning).as_ref().map(|tuning| tuning.handle.version());
        let cudnn = cudnn.map(|version| format!(", cuDNN {version}")).unwrap_or_default();
        format!("{} ({}{tf32}{cudnn})", self.place(), self.gpu.context.name)
    }

    fn owner(&self) -> Option<Owner> {
        self.gpu.owner()
    }

    fn place(&self) -> Place {
        self.gpu.context.place()
    }

    fn memory(&self) -> Option<usize> {
        Some(self.gpu.context.total_bytes)
    }

    fn has_bf16(&self) -> bool {
        self.gpu.context.has_ampere_instructions
    }

    fn fuses_input(&self, _: &ConvShape) -> bool {
        false
    }

    fn zeros(&self, dtype: DType, len: usize) -> Result<Buffer> {
        let bytes = len.saturating_mul(dtype.size());
        let memory = self.gpu.allocate_buffer(bytes)?;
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
