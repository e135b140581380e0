//! Recognising a format by a file's first bytes. It needs no feature, so that an error can name the one that is off.

use crate::{Fault, Format};

/// The first pickle of a legacy file is this number: in binary from protocol 2, in decimal before.
const LEGACY_MAGIC: [&[u8]; 2] =
    [b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", b"L119547037146038801333356L"];

/// `head` is the start of a file of `len` bytes.
pub(super) fn detect(head: &[u8], len: u64) -> Result<Format, Fault> {
    let text = text_of(head);
    match head {
        [] => Err(Fault::Empty),
        [b'P', b'K', 3, 4, ..] => Ok(Format::TorchZip),
        [_, _, _, _, _, 0, 0, 0, b'{', ..] => Ok(Format::Safetensors),
        _ if is_torch_legacy(head) => Ok(Format::TorchLegacy),
        [0x80, 2..=5, ..] | [b'(', b'd', b'p', b'0', ..] | [b'}', b'q', 0 | 1, ..] => {
            Ok(Format::Pickle)
        }
        // An `OrderedDict` under protocols 0 and 1.
        _ if head.starts_with(b"ccollections\n") => Ok(Format::Pickle),
        _ if is_mindspore(head) == Some(true) => Ok(Format::MindSpore),
        _ if text.starts_with(b"{") => Ok(Format::Sharded),
        _ if text.starts_with(b"version https://git-lfs") => Err(Fault::LfsPointer),
        _ if matches!(text, [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..]) => {
            Err(Fault::WebPage)
        }
        _ if head.get(257..262) == Some(b"ustar") => {
            let advice = "a tar archive (unpack it; or if PyTorch 0.1 wrote it, load and save it with PyTorch)";
            Err(Fault::Unsupported(advice.into()))
        }
        [0x1f, 0x8b, ..] => Err(Fault::Unsupported("a gzip archive (unpack it)".into())),
        // Too little is left to tell the format, but these are the first bytes of one.
        [b'\n', _, b'\n', ..] | [b'\n', 0x80..=0xff, _, b'\n', ..] if len < 256 => {
            Err(Fault::Truncated)
        }
        _ if head.len() <= 8 && head.iter().any(|byte| *byte == 0 || !byte.is_ascii()) => {
            Err(Fault::Truncated)
        }
        _ => Err(Fault::UnknownFormat),
    }
}

fn is_torch_legacy(head: &[u8]) -> bool {
    // After no header, PROTO, or PROTO and FRAME.
    [0, 2, 11]
        .into_iter()
        .filter_map(|start| head.get(start..))
        .any(|rest| LEGACY_MAGIC.iter().any(|magic| rest.starts_with(magic)))
}

/// The first record opens with a name, and a tensor follows it.
fn is_mindspore(head: &[u8]) -> Option<bool> {
    /// The length and the content of protobuf's field 1.
    fn first_field(bytes: &[u8]) -> Option<(u64, &[u8])> {
        let bytes = bytes.strip_prefix(&[0x0a])?;
        let (digits, rest) =
            bytes.split_at(bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1);
        Some((digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)), rest))
    }
    let (name_len, rest) = first_field(first_field(head)?.1)?;
    Some(matches!(rest.get(usize::try_from(name_len).ok()?)?, 0x12 | 0x1a))
}

/// Without the byte order mark and blank lines that editors and servers put first.
pub(super) fn text_of(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}
