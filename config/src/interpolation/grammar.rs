//! OmegaConf's grammar: text with `${...}` in it, and the values that resolver arguments and
//! Hydra's overrides are written in.

use crate::limits;
use crate::source::Span;
use crate::tree::{Map, Node, Value};

type Parsed<T> = Result<T, String>;

pub(super) enum Piece<'a> {
    Text(String),
    /// `${a.b}`: the key, which may itself hold interpolations.
    Reference(&'a str),
    /// `${name:arguments}`.
    Call(&'a str, &'a str),
}

/// Splits a text at its interpolations. `\${` is a literal `${`, and `\\${` a backslash before one.
pub(super) fn pieces(text: &str) -> Parsed<Vec<Piece<'_>>> {
    let (mut pieces, mut literal, mut rest) = (Vec::new(), String::new(), text);
    while let Some(start) = rest.find("${") {
        let before = rest[..start].trim_end_matches('\\');
        let backslashes = start - before.len();
        literal.extend([before, &"\\".repeat(backslashes / 2)]);
        if backslashes % 2 == 1 {
            literal.push_str("${");
            rest = &rest[start + 2..];
            continue;
        }
        if !literal.is_empty() {
            pieces.push(Piece::Text(std::mem::take(&mut literal)));
        }
        let (inner, colon) = interpolation(&rest[start..])?;
        pieces.push(match colon {
            Some(colon) => Piece::Call(inner[..colon].trim(), &inner[colon + 1..]),
            None => Piece::Reference(inner.trim()),
        });
        rest = &rest[start + inner.len() + 3..];
    }
    literal.push_str(rest);
    if !literal.is_empty() {
        pieces.push(Piece::Text(literal));
    }
    Ok(pieces)
}

/// The inside of the `${...}` that `text` starts with, and where in it a resolver's name ends.
fn interpolation(text: &str) -> Parsed<(&str, Option<usize>)> {
    let inner = &text[2..];
    let (mut open, mut quote, mut colon) = (0, None, None);
    let mut bytes = inner.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            _ if quote.is_some() => quote = quote.filter(|&quote| quote != byte),
            b'"' | b'\'' => quote = Some(byte),
            b':' if open == 0 => colon = colon.or(Some(at)),
            b'{' if open == limits::DEPTH => return Err(too_deep()),
            b'{' => open += 1,
            b'}' if open == 0 => return Ok((&inner[..at], colon)),
            b'}' => open -= 1,
            _ => {}
        }
    }
    Err("a `${` is never closed".to_owned())
}

fn too_deep() -> String {
    format!("nested more than {} levels deep", limits::DEPTH)
}

/// Reads values with commas between them. Interpolations in them are kept as templates.
pub(crate) fn elements(text: &str, span: &Span) -> Parsed<Vec<Node>> {
    let mut cursor = Cursor { rest: text, span };
    cursor.separated(None, |cursor| cursor.element(&[','], 0))
}

struct Cursor<'a> {
    rest: &'a str,
    span: &'a Span,
}

impl Cursor<'_> {
    fn eat(&mut self, expected: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    /// Reads items up to `close`, or to the end of the text.
    fn separated<T>(
        &mut self,
        close: Option<char>,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !close.map_or(self.rest.trim_start().is_empty(), |close| self.eat(close)) {
            if !items.is_empty() && !self.eat(',') {
                return Err(format!("expected `{}`", close.unwrap_or(',')));
            }
            if close.is_some_and(|close| self.eat(close)) {
                break;
            }
            if items.len() == limits::VALUES {
                return Err(format!("more than {} values", limits::VALUES));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn element(&mut self, ends: &[char], depth: usize) -> Parsed<Node> {
        let value = if depth > limits::DEPTH {
            return Err(too_deep());
        } else if self.eat('[') {
            Value::list(self.separated(Some(']'), |cursor| cursor.element(&[',', ']'], depth + 1))?)
        } else if self.eat('{') {
            let entries = self.separated(Some('}'), |cursor| {
                let key = cursor.unquoted(&[':', ',', '}'])?;
                if !cursor.eat(':') {
                    return Err(format!("expected `:` after `{key}`"));
                }
                Ok((key, cursor.element(&[',', '}'], depth + 1)?))
            })?;
            Value::map(Map::from_iter(entries))
        } else if let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.eat(quote)) {
            Value::interpolating_text(&self.quoted(quote)?)
        } else {
            primitive(&self.unquoted(ends)?)
        };
        Ok(Node::new(value, self.span.clone()))
    }

    /// Backslashes escape only where they stand before the quote.
    fn quoted(&mut self, quote: char) -> Parsed<String> {
        let mut text = String::new();
        loop {
            let (head, rest) = self.rest.split_once(quote).ok_or("a quote is never closed")?;
            self.rest = rest;
            let before = head.trim_end_matches('\\');
            let backslashes = head.len() - before.len();
            text.extend([before, &"\\".repeat(backslashes / 2)]);
            if backslashes % 2 == 0 {
                return Ok(text);
            }
            text.push(quote);
        }
    }

    fn unquoted(&mut self, ends: &[char]) -> Parsed<String> {
        let mut text = String::new();
        self.rest = self.rest.trim_start();
        while let Some(c) = self.rest.chars().next().filter(|c| !ends.contains(c)) {
            let escapes = |rest: &str| rest.starts_with(|c| "\\()[]{}:=, \t".contains(c));
            let taken = if self.rest.starts_with("${") {
                0..interpolation(self.rest)?.0.len() + 3
            } else if c == '\\' && escapes(&self.rest[1..]) {
                1..2
            } else {
                0..c.len_utf8()
            };
            text.push_str(&self.rest[taken.clone()]);
            self.rest = &self.rest[taken.end..];
        }
        text.truncate(text.trim_end().len());
        Ok(text)
    }
}

/// Unlike in YAML, `yes` and `017` are text here, and `1e-3` and `inf` are numbers.
fn primitive(text: &str) -> Value {
    let lower = text.to_ascii_lowercase();
    let body = lower.strip_prefix(['+', '-']).unwrap_or(&lower);
    let is_padded = matches!(body.as_bytes(), [b'0', b'0'..=b'9' | b'_', ..]);
    let is_digit = |c: char| c.is_ascii_digit();
    let is_grouped_well = (body.match_indices('_'))
        .all(|(at, _)| body[..at].ends_with(is_digit) && body[at + 1..].starts_with(is_digit));
    let digits = lower.replace('_', "");
    let number = if is_padded || !is_grouped_well || body == "infinity" {
        None
    } else if body.chars().all(|c| is_digit(c) || c == '_') {
        // Beyond 64 bits the digits stay text, since a float would round them.
        digits.parse().ok().and_then(Value::int)
    } else {
        digits.parse().ok().map(Value::Float)
    };
    match lower.as_str() {
        "null" => Value::Null,
        "true" | "false" => Value::Bool(lower == "true"),
        _ => number.unwrap_or_else(|| Value::interpolating_text(text)),
    }
}
