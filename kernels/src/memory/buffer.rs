use super::{Owner, Span, SpanMut};
use crate::element::{DType, Place};

/// An allocation that frees itself when dropped.
///
/// # Safety
/// `address` must stay the same, be aligned to 64 bytes and point to memory that `self` alone owns.
pub(crate) unsafe trait Storage: Send + Sync {
    fn address(&self) -> usize;

    fn owner(&self) -> Option<Owner> {
        None
    }
}

/// Owned memory on a device, from [`Device::zeros`](crate::Device::zeros).
pub struct Buffer {
    storage: Box<dyn Storage>,
    len: usize,
    dtype: DType,
    place: Place,
}

impl Buffer {
    /// `storage` must hold `len` initialised elements at `place`.
    pub(crate) fn new(storage: Box<dyn Storage>, dtype: DType, len: usize, place: Place) -> Self {
        Self { storage, len, dtype, place }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Lends the elements.
    pub fn span(&self) -> Span<'_> {
        // SAFETY: the storage holds `len` elements, and every bit pattern is a valid element.
        let mut span =
            unsafe { Span::from_raw(self.storage.address(), self.len, self.dtype, self.place) };
        span.owner = self.storage.owner();
        span
    }

    /// Lends the elements for writing.
    pub fn span_mut(&mut self) -> SpanMut<'_> {
        // SAFETY: as in `span`, and `&mut self` excludes every other borrow.
        unsafe { SpanMut::from_raw(self.storage.address(), self.len, self.dtype, self.place) }
            .owned_by(self.storage.owner())
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} x {} on {})", self.len, self.dtype, self.place)
    }
}

impl<'a> From<&'a Buffer> for Span<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        buffer.span()
    }
}

impl<'a> From<&'a mut Buffer> for SpanMut<'a> {
    fn from(buffer: &'a mut Buffer) -> Self {
        buffer.span_mut()
    }
}
