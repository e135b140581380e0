//! MindSpore's `.ckpt`: a protobuf of repeated `1: {1: name, 2: {1: dims, 2: type name, 3: bytes}}`.
//!
//! Protobuf libraries decode from memory; this reader passes over the data, so that opening stays lazy.

use std::io::Read;

use crate::contents::Contents;
use crate::entry::Entry;
use crate::source::Source;
use crate::storage::Storage;
use crate::{DType, Fault, Format, TensorInfo, limits};

/// `crc_check=True` appends this, then the CRC-32 of all before it as a 10-byte big-endian number.
const CRC_TAG: &[u8; 7] = b"crc_num";
const CRC_TRAILER: u64 = 17;

enum Field {
    Number(u64),
    Bytes(Source),
}

/// The rest of a message.
struct Fields(Source);

impl Fields {
    fn varint(&mut self) -> Result<u64, Fault> {
        let mut bytes = [0; 10];
        let count = self.0.reader().read(&mut bytes)?;
        let Some(last) = bytes[..count].iter().position(|byte| byte & 0x80 == 0) else {
            return Err(if count < bytes.len() {
                Fault::Truncated
            } else {
                Fault::malformed("a number never ends")
            });
        };
        self.take(last as u64 + 1)?;
        Ok(bytes[..=last].iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }

    fn take(&mut self, len: u64) -> Result<Source, Fault> {
        let taken = self.0.slice(0, len)?;
        self.0 = self.0.slice(len, self.0.len() - len)?;
        Ok(taken)
    }

    fn next(&mut self) -> Result<Option<(u64, Field)>, Fault> {
        if self.0.len() == 0 {
            return Ok(None);
        }
        let key = self.varint()?;
        let field = match key & 7 {
            0 => Field::Number(self.varint()?),
            2 => Field::Bytes(self.varint().and_then(|len| self.take(len))?),
            _ => return Err(unknown_field()),
        };
        Ok(Some((key >> 3, field)))
    }

    fn expect(&mut self, number: u64) -> Result<Source, Fault> {
        match self.next()? {
            Some((found, Field::Bytes(bytes))) if found == number => Ok(bytes),
            Some((3, _)) if number == 2 => {
                Err(Fault::Unsupported("MindSpore's MapParameter".into()))
            }
            _ => Err(unknown_field()),
        }
    }
}

fn unknown_field() -> Fault {
    Fault::malformed("a field is not one of MindSpore's")
}

#[derive(PartialEq)]
struct TensorHeader {
    name: String,
    dims: Vec<usize>,
    kind: String,
}

pub(super) fn parse(source: &Source) -> Result<Contents, Fault> {
    let mut contents = Contents::new(Format::MindSpore);
    let mut body = source.clone();
    if let Some(end) = source.len().checked_sub(CRC_TRAILER)
        && let Some(&[.., a, b, c, d]) =
            source.slice(end, CRC_TRAILER)?.to_vec()?.strip_prefix(CRC_TAG)
    {
        body = source.slice(0, end)?;
        contents.whole_file = Some((body.clone(), u32::from_be_bytes([a, b, c, d])));
    }

    let mut records = Fields(body);
    let mut tensors: Vec<(TensorHeader, Vec<Storage>)> = Vec::new();
    let (mut count, mut text_bytes) = (0, 0);
    while records.0.len() > 0 {
        count += 1;
        limits::TENSORS.check(count)?;
        let (description, data) = record(
            records.expect(1).map_err(|fault| cut_trailer(fault, source))?,
            &mut text_bytes,
        )?;
        match tensors.last_mut() {
            // A large tensor is written as consecutive slices with one description.
            Some((last, slices)) if *last == description => slices.push(Storage::Plain(data)),
            _ => tensors.push((description, vec![Storage::Plain(data)])),
        }
    }
    for (TensorHeader { name, mut dims, kind }, slices) in tensors {
        let storage = Storage::Slices(slices);
        if kind == "str" {
            text_bytes += storage.len();
            limits::HEADER_BYTES.check(text_bytes)?;
            contents.metadata.insert(name, utf32(&storage.decoded()?.to_vec()?).into());
            continue;
        }
        let dtype = DType::from_name(&kind.to_lowercase());
        let dtype = dtype
            .ok_or_else(|| Fault::Unsupported(format!("the type {kind} of tensor `{name}`")))?;
        // Before MindSpore 2 a scalar had the dims [0].
        if dims == [0] && storage.len() > 0 {
            dims.clear();
        }
        contents.add(name, Entry::dense(TensorInfo { dtype, shape: dims }, storage)?)?;
    }
    Ok(contents)
}

/// A file that ends inside its checksum is truncated, not foreign.
fn cut_trailer(fault: Fault, source: &Source) -> Fault {
    let len = source.len().min(CRC_TRAILER);
    let tail = source
        .slice(source.len() - len, len)
        .and_then(|tail| Ok(tail.to_vec()?))
        .unwrap_or_default();
    let starts_trailer = |rest: &[u8]| rest.starts_with(CRC_TAG) || CRC_TAG.starts_with(rest);
    if (0..tail.len()).any(|start| starts_trailer(&tail[start..])) {
        Fault::Truncated
    } else {
        fault
    }
}

fn record(record: Source, text_bytes: &mut u64) -> Result<(TensorHeader, Source), Fault> {
    let mut text = |source: Source| {
        *text_bytes += source.len();
        limits::HEADER_BYTES.check(*text_bytes)?;
        String::from_utf8(source.to_vec()?).map_err(Fault::malformed)
    };
    let mut record = Fields(record);
    let name = text(record.expect(1)?)?;
    let mut tensor = Fields(record.expect(2)?);
    let mut dims = Vec::new();
    loop {
        match tensor.next()? {
            Some((1, Field::Number(length))) => dims.push(length as usize),
            Some((2, Field::Bytes(kind))) => {
                return Ok((TensorHeader { name, dims, kind: text(kind)? }, tensor.expect(3)?));
            }
            _ => return Err(unknown_field()),
        }
        limits::DIMENSIONS.check(dims.len() as u64)?;
    }
}

/// A NumPy string: UTF-32, padded with zeros.
fn utf32(bytes: &[u8]) -> String {
    let characters =
        bytes.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code)));
    characters
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect::<String>()
        .trim_end_matches('\0')
        .into()
}
