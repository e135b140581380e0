//! Typed memory on the host or a GPU: owned as a [`Buffer`], lent as a [`Span`] or [`SpanMut`].

mod buffer;
mod host;
mod span;

pub use buffer::Buffer;
pub(crate) use buffer::Storage;
pub(crate) use host::HostMemory;
pub(crate) use span::Owner;
pub use span::{Span, SpanMut};
