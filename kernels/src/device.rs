//! The device that runs operations.

use std::sync::Arc;

use crate::cpu::Cpu;
use crate::ops::backend::{Backend, Operation, Target};
use crate::ops::{Check, ConvShape, Reference};
use crate::{Buffer, DType, Element, Error, Level, Place, Result, Span, SpanMut};

/// Where operations run. Clones are cheap and share threads, streams and scratch memory.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Arc<dyn Backend>,
}

impl Device {
    /// The plain, slow definition of every operation, which the others are tested against.
    pub fn reference() -> Self {
        Self { backend: Arc::new(Reference) }
    }

    /// The processor at its best [`Level`], on `threads` threads, or on all cores if that is 0.
    /// Results do not depend on `threads`.
    pub fn cpu(threads: usize) -> Result<Self> {
        Self::cpu_at(Level::chosen()?, threads)
    }

    /// The processor held to one instruction set.
    pub fn cpu_at(level: Level, threads: usize) -> Result<Self> {
        Ok(Self { backend: Arc::new(Cpu::new(level, threads)?) })
    }

    /// Checks the operation's arguments and runs it. On a GPU the work is queued, in order.
    pub fn run(&self, operation: impl Operation) -> Result<()> {
        operation.run_on(Target(&*self.backend))
    }

    /// Where this device's buffers live.
    pub fn place(&self) -> Place {
        self.backend.place()
    }

    /// The bytes of a GPU's own memory, used or not; `None` on the host.
    pub fn memory(&self) -> Option<usize> {
        self.backend.memory()
    }

    /// Whether the device has bf16 instructions. Without them a CPU gains little from bf16 spans,
    /// and a GPU refuses them.
    pub fn has_bf16(&self) -> bool {
        self.backend.has_bf16()
    }

    /// Whether this convolution is faster on an [`Operand::Normalised`](crate::ops::Operand) input
    /// than on one that was written out first. Both work on every device.
    pub fn fuses_input(&self, shape: &ConvShape) -> bool {
        self.backend.fuses_input(shape)
    }

    /// Runs `work`, and returns the number of CPU tasks in each of its parallel stages, which bounds
    /// the cores that a stage can use.
    pub fn count_tasks(&self, mut work: impl FnMut()) -> Vec<usize> {
        self.backend.count_tasks(&mut work)
    }

    /// Allocates `len` zeros.
    pub fn zeros(&self, dtype: DType, len: usize) -> Result<Buffer> {
        self.backend.zeros(dtype, len)
    }

    /// Allocates a copy of `values`.
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer> {
        let mut buffer = self.zeros(T::DTYPE, values.len())?;
        self.copy(values, &mut buffer)?;
        Ok(buffer)
    }

    /// Waits for the elements and copies them to the host.
    pub fn download<'a, T: Element>(&self, from: impl Into<Span<'a>>) -> Result<Vec<T>> {
        let from = from.into();
        let mut values = vec![T::zeroed(); from.len()];
        self.copy(from, &mut values[..])?;
        Ok(values)
    }

    /// Copies elements to, from or within the device. Only a copy to the host waits for queued
    /// work; a host source may be reused as soon as this returns.
    pub fn copy<'a, 'b>(
        &self,
        from: impl Into<Span<'a>>,
        to: impl Into<SpanMut<'b>>,
    ) -> Result<()> {
        let (from, to) = (from.into(), to.into());
        for (argument, span) in [("from", from), ("to", to.as_span())] {
            let place = if span.place() == Place::Host { Place::Host } else { self.place() };
            let check = Check::new("copy", place).owned_by(self.backend.owner());
            check.span(argument, span, from.dtype(), from.len())?;
        }
        self.backend.copy(from, to)
    }

    /// Waits until all queued work is done.
    pub fn synchronise(&self) -> Result<()> {
        self.backend.synchronise()
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.backend.describe())
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Device({self})")
    }
}

impl Level {
    /// The best level, or the one that the environment names.
    fn chosen() -> Result<Self> {
        let Some(name) = std::env::var_os("RAILKIT_CPU_LEVEL") else {
            return Ok(Self::available().last().unwrap_or(Self::Portable));
        };
        let named =
            Self::ALL.into_iter().find(|level| name.eq_ignore_ascii_case(level.to_string()));
        named.ok_or_else(|| Error::Invalid {
            operation: "RAILKIT_CPU_LEVEL",
            reason: format!("{name:?} is none of portable, avx2, avx512 and neon"),
        })
    }
}
