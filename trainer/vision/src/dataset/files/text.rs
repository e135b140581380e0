//! The text, lines and numbers of label files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::names::{MAX_PATH_BYTES, written_path};
use crate::{Error, Result};

/// The file's bytes without a byte order mark, and as UTF-8 if that mark says UTF-16.
fn open_text(path: &Path) -> std::io::Result<impl Read> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?))
}

/// Up to `bytes` of a file's start; nothing if it cannot be read.
pub fn start_of(file: &Path, bytes: u64) -> Vec<u8> {
    let mut start = Vec::with_capacity(bytes.min(4096) as usize);
    if file.is_file() {
        // Whoever needs the file reads it again, and reports the error.
        let _ = open_text(file).and_then(|text| text.take(bytes).read_to_end(&mut start));
    }
    start
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(path.metadata().map_or(0, |file| file.len() as usize));
    let read = open_text(path).and_then(|mut text| text.read_to_end(&mut bytes));
    read.map_err(|cause| Error::file(path, cause))?;
    Ok(bytes)
}

/// The text of a UTF-8 file, or of a UTF-16 file with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_bytes(path)?).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = before.split(|&byte| byte == b'\n').count();
        Error::file(path, format!("line {line} is not UTF-8; save the file in that encoding"))
    })
}

/// A file's trimmed lines, without the blank ones.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(str::to_owned).collect())
}

/// Like [`read_lines`], for a list of file names, which need not be UTF-8.
pub fn read_names(list: &Path) -> Result<Vec<Vec<u8>>> {
    let bytes = read_bytes(list)?;
    let lines = bytes.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let name = |line: &[u8]| {
        if line.len() > MAX_PATH_BYTES {
            let start = quoted(&String::from_utf8_lossy(line));
            return Err(Error::file(list, format!("{start} is too long for a file's name")));
        }
        Ok(line.to_vec())
    };
    lines.filter(|line| !line.is_empty()).map(name).collect()
}

/// The paths in a text file with one a line, as they are written. Quotes around one are dropped.
pub fn listed_paths(list: &Path) -> Result<Vec<PathBuf>> {
    // Windows' "Copy as path" adds them.
    let unquoted = |name: &[u8]| match name {
        [b'"', inner @ .., b'"'] => written_path(inner),
        _ => written_path(name),
    };
    Ok(read_names(list)?.iter().map(|name| unquoted(name)).collect())
}

/// The start of a user's text, in quotes and escaped.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A number in a label file.
pub fn parse_number(word: &str) -> Result<f64, String> {
    match word.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ if word.contains(',') => Err(format!(
            "{} has a comma; write decimals with a point, and no separators",
            quoted(word)
        )),
        _ => Err(format!("{} is not a number", quoted(word))),
    }
}
