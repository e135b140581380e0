//! The parts of paths, and names as they are compared.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// No system opens a longer path.
pub const MAX_PATH_BYTES: usize = 4096;

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

/// The last part of `path` as text. A byte that is not UTF-8 becomes `\xe4`, so names stay apart.
pub fn name_of(path: &Path) -> String {
    let chunks = path.file_name().unwrap_or_default().as_encoded_bytes().utf8_chunks();
    let text = |chunk: std::str::Utf8Chunk| {
        chunk
            .valid()
            .nfc()
            .chain(chunk.invalid().escape_ascii().map(char::from))
            .collect::<String>()
    };
    chunks.map(text).collect()
}

pub fn stem_of(path: &Path) -> String {
    name_of(Path::new(path.file_stem().unwrap_or_default()))
}

pub fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// The folder above `dir`, which may also be empty or end in `..`.
pub fn folder_above(dir: &Path) -> PathBuf {
    if dir.file_name().is_some() { parent_of(dir).into() } else { dir.join("..") }
}

/// The deepest folder that holds all of `files`.
pub fn common_folder<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> PathBuf {
    let both = |common: &'a Path, dir: &'a Path| {
        common.ancestors().find(|above| dir.starts_with(above)).unwrap_or(Path::new(""))
    };
    files.into_iter().map(|file| parent_of(file)).reduce(both).unwrap_or(Path::new("")).to_owned()
}

/// The path that a label file means by `name`, whichever slash it uses.
pub fn written_path(name: &[u8]) -> PathBuf {
    let name: Vec<u8> = name.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
    #[cfg(unix)]
    return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(name).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&name).into_owned().into();
}

/// A class name as it is compared: trimmed, and with one encoding of accents.
pub fn class_name(name: &str) -> String {
    name.trim().nfc().collect()
}

/// What remains of a name once letter case and the encoding of accents are set aside.
pub fn folded(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_lowercase().nfc().collect() }
}

/// [`folded`] for a file's name, whose bytes that are not UTF-8 stay as they are.
pub fn name_key(name: &OsStr) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len());
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        key.extend(folded(chunk.valid()).bytes().chain(chunk.invalid().iter().copied()));
    }
    key
}
