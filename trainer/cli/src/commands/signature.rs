//! The comment in a PNG or JPEG file by which `predict` knows its own pictures.
//!
//! It holds a checksum of the rest of the file, so a picture that someone has edited is theirs.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

const WORDS: &str = "drawn by railkit predict";
/// The comment follows the first chunk or segment, and so lies within this many bytes.
const HEAD_BYTES: u64 = 128;
const PNG_MAGIC: &[u8] = b"\x89PNG";
/// The magic and the `IHDR` chunk.
const PNG_HEADER_BYTES: usize = 33;
const JPEG_COMMENT: [u8; 2] = [0xff, 0xfe];

/// The bytes of a PNG or JPEG file, with the comment.
pub(super) fn signed(mut file: Vec<u8>) -> Vec<u8> {
    if let Some(at) = place(&file) {
        file.splice(at..at, comment(&file));
    }
    file
}

/// Whether the file has the comment, changed since or not.
pub(in super::super) fn is_on(path: &Path) -> bool {
    let mut head = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok()
        && head.windows(WORDS.len()).any(|bytes| bytes == WORDS.as_bytes())
}

/// Whether the file is still as `predict` wrote it.
pub(super) fn is_intact(path: &Path) -> bool {
    let matches = |file: Vec<u8>| {
        let (before, rest) = file.split_at_checked(place(&file)?)?;
        let (written, after) = rest.split_at_checked(comment(before).len())?;
        Some(written == comment(&[before, after].concat()))
    };
    is_on(path) && fs::read(path).ok().and_then(matches) == Some(true)
}

fn place(file: &[u8]) -> Option<usize> {
    let at = match file.starts_with(PNG_MAGIC) {
        true => PNG_HEADER_BYTES,
        false => 4 + usize::from(u16::from_be_bytes(*file.get(4..)?.first_chunk()?)),
    };
    (at <= file.len()).then_some(at)
}

fn comment(unsigned: &[u8]) -> Vec<u8> {
    let text = format!("{WORDS} {:08x}", crc32fast::hash(unsigned));
    if unsigned.starts_with(PNG_MAGIC) {
        let chunk = format!("tEXtComment\0{text}").into_bytes();
        let length = (chunk.len() - "tEXt".len()) as u32;
        [&length.to_be_bytes()[..], &chunk, &crc32fast::hash(&chunk).to_be_bytes()].concat()
    } else {
        [&JPEG_COMMENT[..], &(2 + text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
    }
}
