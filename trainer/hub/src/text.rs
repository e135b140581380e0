//! Names, paths and URLs as a message may show them.

use std::path::Path;

pub use crate::credentials::without_credentials;

/// File, class and tensor names are users' text, which must neither drive the terminal nor show
/// the credentials of a URL.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in without_credentials(text).chars() {
        if is_control(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// Control characters, Unicode's line separators, and the marks that reorder the text around them.
pub fn is_control(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A path as [`printable`] text, with `\xe9` for a byte that is not UTF-8.
pub fn shown(path: impl AsRef<Path>) -> String {
    let chunks = path.as_ref().as_os_str().as_encoded_bytes().utf8_chunks();
    chunks
        .map(|chunk| printable(chunk.valid()) + &chunk.invalid().escape_ascii().to_string())
        .collect()
}
