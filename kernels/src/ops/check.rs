use crate::memory::Owner;
use crate::{DType, Error, Place, Result, Span, SpanMut};

/// Checks one operation's arguments, so that backends may rely on their sizes, types and place.
pub(crate) struct Check {
    operation: &'static str,
    place: Place,
    owner: Option<Owner>,
    /// Whether `f64` may stand for the other float types.
    allows_f64: bool,
}

/// An argument that may be absent, mutable or both.
pub(crate) trait Argument {
    fn view(&self) -> Option<Span<'_>>;
}

impl Argument for Span<'_> {
    fn view(&self) -> Option<Span<'_>> {
        Some(*self)
    }
}

impl Argument for &SpanMut<'_> {
    fn view(&self) -> Option<Span<'_>> {
        Some(self.as_span())
    }
}

impl Argument for Option<Span<'_>> {
    fn view(&self) -> Option<Span<'_>> {
        *self
    }
}

impl Argument for &Option<SpanMut<'_>> {
    fn view(&self) -> Option<Span<'_>> {
        self.as_ref().map(SpanMut::as_span)
    }
}

impl Check {
    pub(crate) fn new(operation: &'static str, place: Place) -> Self {
        Self { operation, place, owner: None, allows_f64: false }
    }

    pub(crate) fn owned_by(self, owner: Option<Owner>) -> Self {
        Self { owner, ..self }
    }

    pub(crate) fn allowing_f64(self, allows_f64: bool) -> Self {
        Self { allows_f64, ..self }
    }

    pub(crate) fn span(
        &self,
        argument: &'static str,
        span: impl Argument,
        dtype: DType,
        len: usize,
    ) -> Result<()> {
        let (Some(span), operation) = (span.view(), self.operation) else { return Ok(()) };
        if span.place() != self.place {
            Err(Error::Place { operation, argument, expected: self.place, actual: span.place() })
        } else if span.owner.is_some() && span.owner != self.owner {
            let reason = format!(
                "`{argument}` belongs to another `Device` on {}, whose work is not ordered with \
                 this one's; open the GPU once, and clone the `Device`",
                self.place
            );
            Err(Error::Invalid { operation, reason })
        } else if span.dtype() != dtype {
            Err(Error::Type { operation, argument, expected: dtype, actual: span.dtype() })
        } else if span.len() != len {
            Err(Error::Length { operation, argument, expected: len, actual: span.len() })
        } else {
            Ok(())
        }
    }

    pub(crate) fn f32(&self, name: &'static str, span: impl Argument, len: usize) -> Result<()> {
        let is_f64 = self.allows_f64 && span.view().is_some_and(|span| span.dtype() == DType::F64);
        self.span(name, span, if is_f64 { DType::F64 } else { DType::F32 }, len)
    }

    /// An argument of any float type, whatever the others have.
    pub(crate) fn floats(&self, name: &'static str, span: impl Argument, len: usize) -> Result<()> {
        let Some(span) = span.view() else { return Ok(()) };
        self.span(name, span, self.float(name, span.dtype())?, len)
    }

    /// The number of elements in `shape`, which may be zero but not absurd.
    pub(crate) fn elements(&self, shape: &[usize]) -> Result<usize> {
        let bound = shape.iter().map(|&len| len.max(1)).fold(1, usize::saturating_mul);
        self.that(bound < usize::MAX >> 8, || format!("the shape {shape:?} is too large"))?;
        Ok(shape.iter().product())
    }

    /// Passes on the type of an operation's activations, if it is one that they may have.
    pub(crate) fn float(&self, argument: &'static str, actual: DType) -> Result<DType> {
        match actual {
            DType::F32 | DType::Bf16 => Ok(actual),
            DType::F64 if self.allows_f64 => Ok(actual),
            _ => {
                let operation = self.operation;
                Err(Error::Type { operation, argument, expected: DType::F32, actual })
            }
        }
    }

    pub(crate) fn that(&self, holds: bool, reason: impl FnOnce() -> String) -> Result<()> {
        if holds {
            Ok(())
        } else {
            Err(Error::Invalid { operation: self.operation, reason: reason() })
        }
    }
}
