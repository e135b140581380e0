//! The operands of pickle instructions.

use std::io::{BufRead, BufReader, Read};

use super::Node;
use crate::source::{Reader, Source};
use crate::{Fault, limits};

/// Longer strings stay in the file until someone wants them.
const SHORT_TEXT: u64 = 1024;

pub(crate) struct Input {
    source: Source,
    reader: BufReader<Reader>,
    position: u64,
    /// Bytes read rather than skipped.
    pub(super) consumed: u64,
}

impl Input {
    pub fn new(source: &Source) -> Self {
        Self {
            source: source.clone(),
            reader: BufReader::new(source.reader()),
            position: 0,
            consumed: 0,
        }
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes)?;
        self.count(N as u64)?;
        Ok(bytes)
    }

    /// A little-endian unsigned integer of `N` bytes.
    pub fn unsigned<const N: usize>(&mut self) -> Result<u64, Fault> {
        Ok(self.array::<N>()?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Reads a length of `N` bytes, and has `read` take as many bytes.
    pub(super) fn counted<const N: usize, T>(
        &mut self,
        read: fn(&mut Self, u64) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let len = self.unsigned::<N>()?;
        read(self, len)
    }

    /// Passes over `len` bytes, and tells where they are.
    pub fn skip(&mut self, len: u64) -> Result<Source, Fault> {
        let skipped = self.source.slice(self.position, len)?;
        self.reader.seek_relative(len as i64)?;
        self.position += len;
        Ok(skipped)
    }

    pub(super) fn text(&mut self, len: u64) -> Result<Node, Fault> {
        if len > SHORT_TEXT {
            return self.skip(len).map(Node::LongText);
        }
        // Lossy, because Python lets a string hold half a surrogate pair.
        Ok(Node::Text(String::from_utf8_lossy(&self.short(len)?).into()))
    }

    /// Python 2's `str` stands for both text and bytes.
    pub(super) fn old_string(&mut self, len: u64) -> Result<Node, Fault> {
        if len > SHORT_TEXT {
            self.skip(len).map(Node::Bytes)
        } else {
            self.short(len).map(text_or_bytes)
        }
    }

    /// A two's complement integer of `len` bytes.
    pub(super) fn long(&mut self, len: u64) -> Result<Node, Fault> {
        if len > 16 {
            self.skip(len)?;
            return Ok(Node::BigInt(format!("of {len} bytes")));
        }
        let bytes = self.short(len)?;
        let sign = bytes.last().map_or(0, |&last| i128::from(last as i8) >> 7);
        let value = bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i128::from(byte));
        Ok(i64::try_from(value).map_or_else(|_| Node::BigInt(value.to_string()), Node::Int))
    }

    pub(super) fn line(&mut self) -> Result<String, Fault> {
        String::from_utf8(self.raw_line()?).map_err(Fault::malformed)
    }

    pub(super) fn integer_line(&mut self) -> Result<Node, Fault> {
        Ok(match self.line()?.trim_end_matches('L') {
            "00" => Node::Bool(false),
            "01" => Node::Bool(true),
            digits => digits.parse().map_or_else(|_| Node::BigInt(digits.to_owned()), Node::Int),
        })
    }

    /// A line in Python's `raw-unicode-escape`: Latin-1 with `\uXXXX` and `\UXXXXXXXX`.
    pub(super) fn unicode_line(&mut self) -> Result<Node, Fault> {
        let line = self.raw_line()?;
        let (mut rest, mut text) = (line.as_slice(), String::new());
        loop {
            let (character, length) = match rest {
                [] => return Ok(Node::Text(text.into())),
                [b'\\', b'u', digits @ ..] => (hex(digits, 4)?, 6),
                [b'\\', b'U', digits @ ..] => (hex(digits, 8)?, 10),
                [byte, ..] => (u32::from(*byte), 1),
            };
            text.push(char::from_u32(character).unwrap_or(char::REPLACEMENT_CHARACTER));
            rest = &rest[length..];
        }
    }

    /// A line with the `repr` of a Python 2 `str`.
    pub(super) fn quoted_line(&mut self) -> Result<Node, Fault> {
        let line = self.raw_line()?;
        let [b'\'' | b'"', quoted @ .., _] = line.as_slice() else {
            return Err(Fault::malformed("a string lacks its quotes"));
        };
        let (mut rest, mut bytes) = (quoted, Vec::new());
        loop {
            let (byte, length) = match rest {
                [] => return Ok(text_or_bytes(bytes)),
                [b'\\', b'x', digits @ ..] => (hex(digits, 2)? as u8, 4),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', byte, ..] => (*byte, 2),
                [byte, ..] => (*byte, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
    }

    fn raw_line(&mut self) -> Result<Vec<u8>, Fault> {
        let mut line = Vec::new();
        (&mut self.reader).take(limits::PICKLE_BYTES.max + 1).read_until(b'\n', &mut line)?;
        self.count(line.len() as u64)?;
        line.pop_if(|last| *last == b'\n').ok_or(Fault::Truncated)?;
        Ok(line)
    }

    fn short(&mut self, len: u64) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; len as usize];
        self.reader.read_exact(&mut bytes)?;
        self.count(len)?;
        Ok(bytes)
    }

    fn count(&mut self, len: u64) -> Result<(), Fault> {
        self.position += len;
        self.consumed += len;
        limits::PICKLE_BYTES.check(self.consumed)
    }
}

fn text_or_bytes(bytes: Vec<u8>) -> Node {
    String::from_utf8(bytes).map_or_else(
        |error| Node::Bytes(Source::memory(error.into_bytes())),
        |text| Node::Text(text.into()),
    )
}

fn hex(digits: &[u8], count: usize) -> Result<u32, Fault> {
    let value = digits
        .get(..count)
        .and_then(|digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
    value.ok_or_else(|| Fault::malformed("a string has a broken escape"))
}
