//! The comment in a PNG or JPEG file by which a command knows its own pictures.
//!
//! It holds a checksum of the rest of the file, so a picture that someone has edited is theirs.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// The comment follows the first chunk or segment, and so lies within this many bytes.
const HEAD_BYTES: u64 = 128;
const PNG_MAGIC: &[u8] = b"\x89PNG";
/// The magic and the `IHDR` chunk.
const PNG_HEADER_BYTES: usize = 33;
const JPEG_COMMENT: [u8; 2] = [0xff, 0xfe];

/// The words that one command writes.
#[derive(Clone, Copy)]
pub(super) struct Signature(&'static str);

impl Signature {
    pub const PREDICT: Self = Self("drawn by railkit predict");
    pub const PREVIEW: Self = Self("railkit data preview");

    /// The bytes of a PNG or JPEG file, with the comment.
    pub fn sign(self, mut file: Vec<u8>) -> Vec<u8> {
        if let Some(at) = place(&file) {
            file.splice(at..at, self.comment(&file));
        }
        file
    }

    /// Whether the file has the comment, changed since or not.
    pub fn is_on(self, path: &Path) -> bool {
        let mut head = Vec::new();
        let mut read_head = |file: File| file.take(HEAD_BYTES).read_to_end(&mut head);
        path.is_file()
            && File::open(path).and_then(&mut read_head).is_ok()
            && head.windows(self.0.len()).any(|bytes| bytes == self.0.as_bytes())
    }

    /// Whether the file is still as the command wrote it.
    pub fn is_intact(self, path: &Path) -> bool {
        let matches = |file: Vec<u8>| {
            let (before, rest) = file.split_at_checked(place(&file)?)?;
            let (written, after) = rest.split_at_checked(self.comment(before).len())?;
            Some(written == self.comment(&[before, after].concat()))
        };
        self.is_on(path) && fs::read(path).ok().and_then(matches) == Some(true)
    }

    fn comment(self, unsigned: &[u8]) -> Vec<u8> {
        let text = format!("{} {:08x}", self.0, crc32fast::hash(unsigned));
        if unsigned.starts_with(PNG_MAGIC) {
            let chunk = format!("tEXtComment\0{text}").into_bytes();
            let length = (chunk.len() - "tEXt".len()) as u32;
            [&length.to_be_bytes()[..], &chunk, &crc32fast::hash(&chunk).to_be_bytes()].concat()
        } else {
            [&JPEG_COMMENT[..], &(2 + text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
        }
    }
}

/// Behind the first chunk or segment, which must open the file.
fn place(file: &[u8]) -> Option<usize> {
    let at = match file.starts_with(PNG_MAGIC) {
        true => PNG_HEADER_BYTES,
        false => 4 + usize::from(u16::from_be_bytes(*file.get(4..)?.first_chunk()?)),
    };
    (at <= file.len()).then_some(at)
}
