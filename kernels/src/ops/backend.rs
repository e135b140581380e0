//! What a device does for the operations.

use super::{ConvShape, Kernels, Reference};
use crate::memory::{HostMemory, Owner};
use crate::{Buffer, DType, Place, Result, Span, SpanMut};

/// A unit of work for [`Device::run`](crate::Device::run). They are all in [`ops`](crate::ops).
pub trait Operation {
    #[doc(hidden)]
    fn run_on(self, backend: Target<'_>) -> Result<()>;
}

/// A backend, in a form that other crates can neither name nor make.
pub struct Target<'a>(pub(crate) &'a dyn Backend);

/// Memory and properties of a device. The defaults are those of the host.
pub(crate) trait Backend: Kernels + std::any::Any + Send + Sync {
    fn describe(&self) -> String;

    fn place(&self) -> Place {
        Place::Host
    }

    fn owner(&self) -> Option<Owner> {
        None
    }

    fn memory(&self) -> Option<usize> {
        None
    }

    fn has_bf16(&self) -> bool;

    /// Whether operations take `f64`, which only the reference does.
    fn has_f64(&self) -> bool {
        false
    }

    fn fuses_input(&self, _shape: &ConvShape) -> bool {
        true
    }

    fn count_tasks(&self, work: &mut dyn FnMut()) -> Vec<usize> {
        work();
        Vec::new()
    }

    fn zeros(&self, dtype: DType, len: usize) -> Result<Buffer> {
        let memory = HostMemory::zeroed(len.saturating_mul(dtype.size()))?;
        Ok(Buffer::new(Box::new(memory), dtype, len, Place::Host))
    }

    /// Types and lengths agree, and each side is on the host or on this device.
    fn copy(&self, from: Span, to: SpanMut) -> Result<()> {
        to.bytes().host::<u8>()?.copy_from_slice(from.bytes().host()?);
        Ok(())
    }

    fn synchronise(&self) -> Result<()> {
        Ok(())
    }
}

impl Kernels for Reference {}

impl Backend for Reference {
    fn describe(&self) -> String {
        "reference".into()
    }

    fn has_f64(&self) -> bool {
        true
    }

    fn has_bf16(&self) -> bool {
        true
    }
}
