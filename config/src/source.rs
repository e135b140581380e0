//! The texts that values come from, and places in them.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::printable::printable;

/// A file, or one word of the command line.
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    is_file: bool,
    line_starts: OnceLock<Vec<usize>>,
    /// Grows with each source that is laid over a config. Files are read in another order.
    layer: AtomicU64,
}

impl Source {
    pub fn file(name: String, text: String) -> Arc<Self> {
        Self::new(name, text, true)
    }

    /// Text that has no file, such as an override.
    pub fn word(name: &str, text: String) -> Arc<Self> {
        Self::new(name.to_owned(), text, false)
    }

    fn new(name: String, text: String, is_file: bool) -> Arc<Self> {
        Arc::new(Self {
            name,
            text,
            is_file,
            line_starts: OnceLock::new(),
            layer: AtomicU64::new(0),
        })
    }

    /// Notes that this source is laid over all that came before it.
    pub fn mark_as_newest_layer(&self) {
        static LAYERS: AtomicU64 = AtomicU64::new(1);
        self.layer.store(LAYERS.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
    }

    pub fn span(self: &Arc<Self>, bytes: Range<usize>) -> Span {
        Span { source: Arc::clone(self), start: bytes.start as u32, end: bytes.end as u32 }
    }

    pub fn whole(self: &Arc<Self>) -> Span {
        self.span(0..self.text.len())
    }
}

/// A range of bytes in a source.
#[derive(Clone)]
pub(crate) struct Span {
    pub source: Arc<Source>,
    start: u32,
    end: u32,
}

/// The line on which a span starts.
pub(crate) struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
    /// The part of `text` that the span covers.
    pub marked: Range<usize>,
}

impl Span {
    pub fn bytes(&self) -> Range<usize> {
        let text = &self.source.text;
        let start = text.floor_char_boundary(self.start as usize);
        start..text.floor_char_boundary(self.end as usize).max(start)
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.bytes()]
    }

    pub fn line(&self) -> Line<'_> {
        let Source { text, line_starts, .. } = &*self.source;
        let starts = line_starts.get_or_init(|| {
            std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect()
        });
        let bytes = self.bytes();
        let number = starts.partition_point(|&start| start <= bytes.start);
        let start = starts[number - 1];
        let end = starts.get(number).copied().unwrap_or(text.len());
        let text = text[start..end].trim_end_matches(['\r', '\n']);
        let clamp = |at: usize| (at - start).min(text.len());
        Line { number, text, marked: clamp(bytes.start)..clamp(bytes.end) }
    }

    /// Greater for a later layer, and within a layer for later text.
    pub fn order(&self) -> (u64, u32) {
        (self.source.layer.load(Ordering::Relaxed), self.start)
    }

    pub fn location(&self) -> Location {
        Location(self.clone())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.location(), f)
    }
}

/// Where a value was written. It prints as `file:line`, or as the word of the command line.
#[derive(Clone, Debug)]
pub struct Location(pub(crate) Span);

impl Location {
    /// The file's path, or `None` for a value from the command line or from code.
    pub fn file(&self) -> Option<&str> {
        self.0.source.is_file.then_some(&self.0.source.name)
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.0.line().number
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        let line = self.0.line();
        line.text[..line.marked.start].chars().count() + 1
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = printable(&self.0.source.name);
        match self.file() {
            Some(_) => write!(f, "{name}:{}", self.line()),
            None => write!(f, "{name} `{}`", printable(self.0.line().text)),
        }
    }
}
