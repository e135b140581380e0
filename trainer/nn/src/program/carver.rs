//! Borrowing several parts of one buffer at once.

use std::ops::Range;

use railkit_kernels::{Buffer, DType, Span, SpanMut};

use crate::Result;

/// Lends ranges of a buffer's bytes: each to one writer, or to any number of readers.
pub(super) struct Carver<'a> {
    /// Until a range is first taken. An instruction leaves most buffers alone, and so allocates nothing for them.
    untouched: Option<&'a mut Buffer>,
    /// The pieces that are left, with their starts.
    free: Vec<(usize, SpanMut<'a>)>,
    shared: Vec<(Range<usize>, Span<'a>)>,
}

impl<'a> Carver<'a> {
    pub fn new(buffer: &'a mut Buffer) -> Self {
        Self { untouched: Some(buffer), free: Vec::new(), shared: Vec::new() }
    }

    pub fn take(&mut self, range: Range<usize>) -> Result<SpanMut<'a>> {
        if let Some(buffer) = self.untouched.take() {
            self.free.reserve(8);
            self.free.push((0, buffer.span_mut().reinterpret(DType::U8)?));
        }
        let holds = |(start, piece): &(usize, SpanMut)| {
            *start <= range.start && range.end <= start + piece.len()
        };
        let Some(at) = self.free.iter().rposition(holds) else {
            let reason = format!("the bytes {range:?} are in use");
            return Err(railkit_kernels::Error::Invalid { operation: "borrowing", reason }.into());
        };
        let (start, piece) = self.free.swap_remove(at);
        let (before, rest) = piece.split_at(range.start - start)?;
        let (taken, after) = rest.split_at(range.len())?;
        self.free.extend([(start, before), (range.end, after)]);
        Ok(taken)
    }

    pub fn share(&mut self, range: Range<usize>) -> Result<Span<'a>> {
        if let Some((_, span)) = self.shared.iter().find(|(shared, _)| *shared == range) {
            return Ok(*span);
        }
        let span = self.take(range.clone())?.into_span();
        self.shared.push((range, span));
        Ok(span)
    }
}
