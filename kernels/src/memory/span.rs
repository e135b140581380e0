use std::marker::PhantomData;
use std::ops::Range;

use half::bf16;

use crate::element::{DType, Element, Place};
use crate::{Error, Result};

/// Tells apart the queues of work on one GPU, which nothing orders against each other.
pub(crate) type Owner = std::num::NonZeroUsize;

/// Borrowed elements on the host or a GPU: a `&[T]` whose type and place are known at run time.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    address: usize,
    len: usize,
    dtype: DType,
    place: Place,
    /// The queue that orders all work on this memory, if it is one of railkit's.
    pub(crate) owner: Option<Owner>,
    borrow: PhantomData<&'a [u8]>,
}

/// The `&mut [T]` to [`Span`]'s `&[T]`.
#[derive(Debug)]
pub struct SpanMut<'a> {
    span: Span<'a>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Span<'a> {
    /// Lends memory that someone else owns, such as another framework's device pointer.
    ///
    /// # Safety
    /// `address` must be aligned for `dtype` and point to `len` initialised elements at `place`,
    /// which nothing writes during `'a` or while work queued on them is unfinished. On the host it
    /// may not be zero, even if `len` is.
    pub unsafe fn from_raw(address: usize, len: usize, dtype: DType, place: Place) -> Self {
        Self { address, len, dtype, place, owner: None, borrow: PhantomData }
    }

    /// The address of the first element, in the address space of [`Self::place`].
    pub fn address(&self) -> usize {
        self.address
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size in bytes.
    pub fn byte_len(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements live.
    pub fn place(&self) -> Place {
        self.place
    }

    /// A part of the span.
    pub fn slice(self, Range { start, end }: Range<usize>) -> Result<Self> {
        if start > end || end > self.len {
            return Err(Error::Range { start, end, len: self.len });
        }
        Ok(Self { address: self.address + start * self.dtype.size(), len: end - start, ..self })
    }

    /// The elements as a slice, if they are on the host and of type `T`.
    pub fn host<T: Element>(self) -> Result<&'a [T]> {
        self.expect_host(T::DTYPE)?;
        // SAFETY: type and place are checked; the constructors guarantee the rest for `'a`.
        Ok(unsafe { std::slice::from_raw_parts(self.address as *const T, self.len) })
    }

    /// The same memory as elements of another type, for which it must be aligned and sized.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        let (size, bytes) = (dtype.size(), self.byte_len());
        if !self.address.is_multiple_of(size) || !bytes.is_multiple_of(size) {
            let reason = format!("{bytes} bytes at {:#x} are no whole {dtype}s", self.address);
            return Err(Error::Invalid { operation: "reinterpreting a span", reason });
        }
        Ok(Self { len: bytes / size, dtype, ..self })
    }

    /// The same memory as `u8` elements.
    pub(crate) fn bytes(self) -> Self {
        Self { len: self.byte_len(), dtype: DType::U8, ..self }
    }

    /// A copy of host floats of any type.
    pub fn to_f64(self) -> Result<Vec<f64>> {
        Ok(match self.dtype {
            DType::Bf16 => self.host::<bf16>()?.iter().map(|value| value.to_f64()).collect(),
            DType::F64 => bytemuck::cast_slice(self.bytes().host::<u8>()?).to_vec(),
            _ => self.host::<f32>()?.iter().map(|&value| value.into()).collect(),
        })
    }

    fn expect_host(&self, expected: DType) -> Result<()> {
        let (operation, argument) = ("reading as a slice", "span");
        if self.place != Place::Host {
            Err(Error::Place { operation, argument, expected: Place::Host, actual: self.place })
        } else if self.dtype != expected {
            Err(Error::Type { operation, argument, expected, actual: self.dtype })
        } else {
            Ok(())
        }
    }
}

impl<'a> SpanMut<'a> {
    /// Lends memory that someone else owns, such as another framework's device pointer.
    ///
    /// # Safety
    /// As [`Span::from_raw`], and nothing else may read the elements either.
    pub unsafe fn from_raw(address: usize, len: usize, dtype: DType, place: Place) -> Self {
        // SAFETY: the caller promises more than that needs.
        Self { span: unsafe { Span::from_raw(address, len, dtype, place) }, borrow: PhantomData }
    }

    pub(crate) fn owned_by(mut self, owner: Option<Owner>) -> Self {
        self.span.owner = owner;
        self
    }

    /// A read-only view.
    pub fn as_span(&self) -> Span<'_> {
        self.span
    }

    /// Gives up the right to write.
    pub fn into_span(self) -> Span<'a> {
        self.span
    }

    /// Lends the span on for a shorter time.
    pub fn reborrow(&mut self) -> SpanMut<'_> {
        SpanMut { span: self.span, borrow: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.span.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.span.is_empty()
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.span.dtype
    }

    /// A part of the span.
    pub fn slice(self, range: Range<usize>) -> Result<Self> {
        Ok(Self { span: self.span.slice(range)?, borrow: PhantomData })
    }

    /// The elements before `middle`, and the rest.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        let part = |range| self.span.slice(range).map(|span| Self { span, borrow: PhantomData });
        Ok((part(0..middle)?, part(middle..self.span.len)?))
    }

    /// The elements as a slice, if they are on the host and of type `T`.
    pub fn host<T: Element>(self) -> Result<&'a mut [T]> {
        self.span.expect_host(T::DTYPE)?;
        // SAFETY: type and place are checked, and `self`, the only borrow, is consumed.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.span.address as *mut T, self.span.len) })
    }

    /// As [`Span::reinterpret`].
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        Ok(Self { span: self.span.reinterpret(dtype)?, borrow: PhantomData })
    }

    /// The same memory as `u8` elements.
    pub(crate) fn bytes(self) -> Self {
        Self { span: self.span.bytes(), borrow: PhantomData }
    }

    /// Rounds a reference's result into host floats of any type, adding to them if asked.
    pub(crate) fn store_f64(&mut self, values: &[f64], accumulate: bool) -> Result<()> {
        let old = if accumulate { self.span.to_f64()? } else { vec![0.0; self.len()] };
        let new = old.iter().zip(values).map(|(old, value)| old + value);
        match self.dtype() {
            DType::Bf16 => self.fill(new.map(|value| bf16::from_f32(value as f32))),
            DType::F64 => self.reborrow().bytes().fill(new.flat_map(f64::to_ne_bytes)),
            _ => self.fill(new.map(|value| value as f32)),
        }
    }

    fn fill<T: Element>(&mut self, values: impl Iterator<Item = T>) -> Result<()> {
        self.reborrow().host()?.iter_mut().zip(values).for_each(|(to, value)| *to = value);
        Ok(())
    }
}

impl<'a, T: Element> From<&'a [T]> for Span<'a> {
    fn from(slice: &'a [T]) -> Self {
        // SAFETY: a shared slice gives exactly these guarantees.
        unsafe { Self::from_raw(slice.as_ptr() as usize, slice.len(), T::DTYPE, Place::Host) }
    }
}

impl<'a, T: Element> From<&'a mut [T]> for SpanMut<'a> {
    fn from(slice: &'a mut [T]) -> Self {
        // SAFETY: an exclusive slice gives exactly these guarantees.
        unsafe { Self::from_raw(slice.as_mut_ptr() as usize, slice.len(), T::DTYPE, Place::Host) }
    }
}
