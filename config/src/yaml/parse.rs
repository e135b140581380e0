//! Builds a tree from the events of the YAML parser: anchors, `<<`, tags and limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Marker, ScanError, StrInput, Tag};

use super::Reader;
use super::scalar::{plain_scalar, python_float, quoted_scalar};
use crate::error::{Error, Report, Result};
use crate::limits::{self, Budget};
use crate::source::{Source, Span};
use crate::tree::{Map, Node, Value};

type Events<'a> = granit_parser::Parser<'a, StrInput<'a>>;

/// The rules under which texts are read, and what reading them has cost and turned up.
pub(crate) struct Parser {
    pub reader: Reader,
    /// The classes that a `!Tag` may name, or `None` to take any.
    pub tags: Option<HashSet<String>>,
    pub budget: Budget,
    pub warnings: Vec<Report>,
}

impl Parser {
    /// Reads the text that `span` covers as one document, which will stand `depth` levels down.
    pub fn parse(&mut self, span: &Span, depth: usize) -> Result<Node> {
        let options = granit_parser::options! {
            emit_comments: false,
            emit_anchor_events: true,
            block_scalar_eof_without_line_feed: true,
        };
        let mut document = Document {
            events: Events::new_from_str_with_options(span.text(), options),
            source: &span.source,
            offset: span.bytes().start,
            parser: self,
            anchors: HashMap::new(),
            anchor_names: HashSet::new(),
        };
        let mut root = None;
        loop {
            match document.next()? {
                (Event::StreamEnd { .. }, _) => break,
                (Event::DocumentStart { .. }, at) if root.is_some() => {
                    return Err(syntax(&at, "a config is one YAML document, but a second starts"));
                }
                (event, at) if event.is_node() => root = Some(document.node(event, at, depth)?),
                _ => {}
            }
        }
        Ok(root.unwrap_or_else(|| Node::new(Value::Null, span.clone())))
    }
}

struct Document<'a> {
    events: Events<'a>,
    source: &'a Arc<Source>,
    offset: usize,
    parser: &'a mut Parser,
    anchors: HashMap<usize, Node>,
    anchor_names: HashSet<String>,
}

impl<'a> Document<'a> {
    fn span(&self, start: &Marker, end: &Marker) -> Span {
        let byte = |marker: &Marker| self.offset + marker.byte_offset().unwrap_or(marker.index());
        self.source.span(byte(start)..byte(end))
    }

    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        loop {
            let (event, span) = match self.events.next() {
                Some(next) => next.map_err(|error| self.scan_error(&error))?,
                None => return Err(syntax(&self.source.whole(), "the YAML ends too early")),
            };
            let span = self.span(&span.start, &span.end);
            let Event::Anchor { name, .. } = &event else { return Ok((event, span)) };
            if !self.anchor_names.insert(name.to_string()) {
                return Err(syntax(&span, format!("the anchor `{name}` is defined twice")));
            }
        }
    }

    fn scan_error(&self, error: &ScanError) -> Error {
        let at = self.span(error.marker(), error.marker());
        let (cause, start) = (error.info(), at.bytes().start);
        match (error.kind(), self.source.text[start..].find('\t')) {
            (ErrorKind::RecursionLimitExceeded, _) => limits::too_deep(&at),
            // The scanner blames the value before the tab, which is often on another line.
            (_, Some(offset)) if cause.ends_with("found a tab") => {
                let tab = self.source.span(start + offset..start + offset + 1);
                Error::Syntax(Report::at(&tab, "invalid YAML: a tab").hint("indent with spaces"))
            }
            _ => {
                let report = Report::at(&at, format!("invalid YAML: {cause}"));
                Error::Syntax(match look_alike_near(&at) {
                    Some(hint) => report.hint(hint),
                    None => report,
                })
            }
        }
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let text_bytes = event.scalar().map_or(0, |(text, _)| text.len());
        self.parser.budget.spend(text_bytes, depth, &span)?;
        self.uncounted_node(event, span, depth)
    }

    fn uncounted_node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let value = match &event {
            Event::Scalar { value, style, tag, .. } => {
                self.scalar(value, style.is_plain(), tag.as_deref(), &span)?
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            _ => {
                let anchored = event.alias_id().and_then(|id| self.anchors.get(&id));
                let anchored = anchored.ok_or_else(|| syntax(&span, "a value contains itself"))?;
                self.parser.budget.spend_on_copy(anchored, depth, &span)?;
                return Ok(anchored.clone());
            }
        };
        let mut node = Node::new(value, span);
        if let Some(tag) = event.tag().filter(|_| node.is_collection()) {
            node.tag = self.class(tag, &node)?;
        }
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn scalar(&self, text: &str, plain: bool, tag: Option<&Tag>, at: &Span) -> Result<Value> {
        let reader = self.parser.reader;
        let Some(tag) = tag else {
            if !plain {
                return Ok(quoted_scalar(text, reader));
            }
            return plain_scalar(text, reader)
                .map_err(|why| Error::Syntax(Report::at(at, why).hint("put it in quotes")));
        };
        let value = match (tag.core_suffix(), plain_scalar(text, Reader::OmegaConf).ok()) {
            (Some("str"), _) => Some(Value::text(text)),
            (Some("int"), value @ Some(Value::Int(_)))
            | (Some("float"), value @ Some(Value::Float(_)))
            | (Some("bool"), value @ Some(Value::Bool(_)))
            | (Some("null"), value @ Some(Value::Null)) => value,
            (Some("float"), _) => text.parse().ok().map(Value::Float),
            _ => None,
        };
        value.ok_or_else(|| {
            let name = tag.original();
            let report = Report::at(at, format!("the tag `{name}` does not fit this value"));
            let is_class = tag.handle() == "!" && text.is_empty();
            Error::Tag(if is_class { report.hint(format!("write `{name} {{}}`")) } else { report })
        })
    }

    /// The class that the tag of a collection names.
    fn class(&self, tag: &Tag, node: &Node) -> Result<Option<Arc<str>>> {
        let name = tag.suffix();
        let is_name = !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let known = &self.parser.tags;
        match (tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref(), &node.value) {
            (Some("map"), Value::Map(_)) | (Some("seq" | "python/tuple"), Value::List(_)) => {
                Ok(None)
            }
            (None, _) if is_name && known.as_ref().is_none_or(|known| known.contains(name)) => {
                Ok(Some(name.into()))
            }
            _ => {
                // The event of a collection starts at its content, after the tag.
                let (written, end) = (tag.original(), node.span.bytes().start);
                let start = self.source.text[..end].rfind(&written);
                let at = start.map(|start| self.source.span(start..start + written.len()));
                let report = Report::at(
                    at.as_ref().unwrap_or(&node.span),
                    format!("unknown tag `{written}`"),
                );
                Err(Error::Tag(report.suggest(name, known.iter().flatten().map(String::as_str))))
            }
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Value::list(items)),
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let (mut own, mut inherited) = (Map::new(), Map::new());
        loop {
            let (event, key_span) = self.next()?;
            let key = match event.scalar() {
                _ if matches!(event, Event::MappingEnd { .. }) => break,
                Some(("<<", style)) if style.is_plain() => None,
                Some(_) => Some(key_text(&self.uncounted_node(event, key_span.clone(), depth)?)?),
                None => Some(key_text(&self.node(event, key_span.clone(), depth + 1)?)?),
            };
            let (event, span) = self.next()?;
            let mut child = self.node(event, span, depth + 1)?;
            child.key = Some(key_span);
            match key {
                Some(key) => self.insert(&mut own, key, child)?,
                None => inherit(&mut inherited, &child)?,
            }
        }
        if inherited.is_empty() {
            return Ok(Value::map(own));
        }
        inherited.extend(own);
        Ok(Value::map(inherited))
    }

    fn insert(&mut self, map: &mut Map, key: String, child: Node) -> Result<()> {
        const MOST_WARNINGS: usize = 100;
        let mut entry = match map.entry(key) {
            indexmap::map::Entry::Occupied(entry) => entry,
            vacant => {
                vacant.or_insert(child);
                return Ok(());
            }
        };
        let line = entry.get().start().line().number;
        let report = child.report(format!("the key `{}` is written twice", entry.key())).at_key();
        if self.parser.reader == Reader::OmegaConf {
            return Err(Error::DuplicateKey(report.hint(format!("it is also on line {line}"))));
        }
        if self.parser.warnings.len() < MOST_WARNINGS {
            self.parser.warnings.push(report.hint(format!("this replaces the one on line {line}")));
        }
        entry.get_mut().replace(child);
        Ok(())
    }
}

/// Takes the entries that `<<` brings. Of several maps, the first wins.
fn inherit(inherited: &mut Map, from: &Node) -> Result<()> {
    for parent in from.one_or_many().iter().rev() {
        let fault = || Error::Syntax(from.report("`<<` takes a map or a list of maps").at_key());
        inherited.extend(parent.as_map().ok_or_else(fault)?.clone());
    }
    Ok(())
}

/// Keys are text, spelt as Python's `json` module would.
fn key_text(key: &Node) -> Result<String> {
    Ok(match &key.value {
        Value::Text(text, _) => text.to_string(),
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => python_float(*number),
        _ => return Err(syntax(&key.span, "a key cannot be a list or a map")),
    })
}

/// Names a character that only looks like YAML's punctuation, on this line or the one before.
fn look_alike_near(at: &Span) -> Option<String> {
    let last = at.line().number;
    let mut lines = at.source.text.lines().zip(1..).take(last).skip(last.saturating_sub(2));
    lines.find_map(|(line, number)| {
        let name = line.chars().find_map(|c| match c {
            '\u{a0}' => Some("a no-break space"),
            '\u{3000}' => Some("a full-width space"),
            '\u{ff1a}' => Some("a full-width colon"),
            _ => None,
        })?;
        Some(format!("line {number} holds {name}"))
    })
}

fn syntax(at: &Span, message: impl Into<String>) -> Error {
    Error::Syntax(Report::at(at, message))
}
