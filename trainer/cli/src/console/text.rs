//! Words for a terminal.

use std::path::Path;

use indicatif::HumanCount;

/// File, class and tensor names are users' text, which must not drive the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_control(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown
}

/// Control characters, Unicode's line separators, and the marks that reorder the text around them.
fn is_control(letter: char) -> bool {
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

/// As [`printable`], for a message whose line breaks are meant.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// `1 epoch`, `1,200 steps`, `2 boxes`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    let ending = match count {
        1 => "",
        _ if noun.ends_with('x') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", HumanCount(count))
}
