//! Lays out a kernel's argument struct by the rules of C.

use smallvec::SmallVec;

use super::Memory;
use crate::{Span, SpanMut};

/// Sizes leave room below 2^31 for a kernel's index to step past the end.
const LARGEST_SIZE: usize = (1 << 31) - (1 << 24);

/// A struct with these fields, in the order of the kernel's declaration.
macro_rules! arguments {
    ($($field:expr),* $(,)?) => {{
        let mut all = $crate::cuda::runtime::Arguments::default();
        $($crate::cuda::runtime::Argument::put(&$field, &mut all);)*
        all
    }};
}
pub(in crate::cuda) use arguments;

#[derive(Default)]
pub(in crate::cuda) struct Arguments {
    /// A step builds thousands of these, most of them small.
    bytes: SmallVec<[u8; 128]>,
    alignment: usize,
    too_large: bool,
}

impl Arguments {
    /// `alignment` is a power of two.
    #[inline]
    fn append(&mut self, bytes: &[u8], alignment: usize) {
        self.alignment = self.alignment.max(alignment);
        while self.bytes.len() & (alignment - 1) != 0 {
            self.bytes.push(0);
        }
        self.bytes.extend_from_slice(bytes);
    }

    fn pad(&mut self, alignment: usize) {
        self.append(&[], alignment.max(1));
    }

    /// An array with room for `len` of `items`, of which there is at least one. The rest of it is zeros.
    pub(in crate::cuda) fn array(len: usize, items: impl IntoIterator<Item: Argument>) -> Self {
        let mut all = Self::default();
        let count = items.into_iter().map(|item| item.put(&mut all)).count();
        all.bytes.extend_from_slice(&vec![0; all.bytes.len() / count.max(1) * (len - count)]);
        all
    }

    /// Notes a number that the kernel will compute in 31 bits.
    pub(in crate::cuda) fn reaching(mut self, size: usize) -> Self {
        self.too_large |= size > LARGEST_SIZE;
        self
    }

    /// `None` if a size does not fit the kernel's indices.
    pub(in crate::cuda) fn into_bytes(mut self) -> Option<Vec<u8>> {
        self.pad(self.alignment);
        (!self.too_large).then(|| self.bytes.into_vec())
    }
}

pub(in crate::cuda) trait Argument {
    fn put(&self, all: &mut Arguments);
}

/// A nested struct.
impl Argument for Arguments {
    fn put(&self, all: &mut Arguments) {
        all.append(&self.bytes, self.alignment.max(1));
        all.pad(self.alignment);
        all.too_large |= self.too_large;
    }
}

/// A size or an index, as `u32` or `int`.
impl Argument for usize {
    fn put(&self, all: &mut Arguments) {
        all.too_large |= *self > LARGEST_SIZE;
        all.append(&(*self as u32).to_ne_bytes(), 4);
    }
}

impl Argument for u32 {
    fn put(&self, all: &mut Arguments) {
        all.append(&self.to_ne_bytes(), 4);
    }
}

impl Argument for u64 {
    fn put(&self, all: &mut Arguments) {
        all.append(&self.to_ne_bytes(), 8);
    }
}

impl Argument for f32 {
    fn put(&self, all: &mut Arguments) {
        all.append(&self.to_ne_bytes(), 4);
    }
}

/// As `u32`.
impl Argument for bool {
    fn put(&self, all: &mut Arguments) {
        usize::from(*self).put(all);
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    fn put(&self, all: &mut Arguments) {
        self.iter().for_each(|value| value.put(all));
    }
}

/// A device address, or null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::cuda) struct Pointer(pub(in crate::cuda) usize);

impl Pointer {
    pub(in crate::cuda) const NULL: Self = Self(0);

    /// Whether 16 bytes at a time can be read from here.
    pub(in crate::cuda) fn is_aligned(self) -> bool {
        self.0.is_multiple_of(16)
    }
}

impl Argument for Pointer {
    fn put(&self, all: &mut Arguments) {
        (self.0 as u64).put(all);
    }
}

macro_rules! pointers {
    ($($type:ty: $value:ident => $address:expr),*) => {$(
        impl From<&$type> for Pointer {
            fn from($value: &$type) -> Self {
                Self($address)
            }
        }

        impl From<&Option<$type>> for Pointer {
            fn from(value: &Option<$type>) -> Self {
                value.as_ref().map_or(Self::NULL, Self::from)
            }
        }

        impl Argument for $type {
            fn put(&self, all: &mut Arguments) {
                Pointer::from(self).put(all);
            }
        }

        impl Argument for Option<$type> {
            fn put(&self, all: &mut Arguments) {
                Pointer::from(self).put(all);
            }
        }
    )*};
}
pointers!(
    Span<'_>: span => span.address(),
    SpanMut<'_>: span => span.as_span().address(),
    Memory: memory => memory.address
);

/// A constant to divide by, with Granlund and Montgomery's multiplier.
pub(in crate::cuda) struct Divisor(pub(in crate::cuda) usize);

impl Divisor {
    fn multiplier_and_shift(&self) -> (u32, u32) {
        let value = self.0.clamp(1, LARGEST_SIZE) as u64;
        let power = value.next_power_of_two();
        ((((power - value) << 32) / value + 1) as u32, power.ilog2())
    }
}

impl Argument for Divisor {
    fn put(&self, all: &mut Arguments) {
        let (multiplier, shift) = self.multiplier_and_shift();
        self.0.put(all);
        all.append(bytemuck::bytes_of(&[multiplier, shift]), 4);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_laid_out_as_in_c() {
        #[repr(C)]
        struct Inner(u64, u32);
        #[repr(C)]
        struct Outer(u32, Inner, f32);

        let bytes = arguments![1usize, arguments![2u64, true], 4.0f32].into_bytes().unwrap();
        assert_eq!(bytes.len(), size_of::<Outer>());
        assert_eq!(bytes[std::mem::offset_of!(Outer, 1)..][..8], 2u64.to_ne_bytes());
        assert_eq!(bytes[std::mem::offset_of!(Outer, 2)..][..4], 4.0f32.to_ne_bytes());
    }

    #[test]
    fn a_size_past_the_limit_is_refused_even_when_nested() {
        assert!(arguments![arguments![LARGEST_SIZE]].into_bytes().is_some());
        assert!(arguments![arguments![LARGEST_SIZE + 1]].into_bytes().is_none());
    }

    #[test]
    fn the_multiplier_divides_exactly() {
        for value in (1..300).chain([65_535, 65_537, 1 << 30, LARGEST_SIZE as u32]) {
            let (multiplier, shift) = Divisor(value as usize).multiplier_and_shift();
            let last = i32::MAX as u32 / value * value;
            for n in [0, 1, value - 1, value, last - 1, last, i32::MAX as u32] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + n) >> shift, n / value, "{n} / {value}");
            }
        }
    }
}
