//! Users' text inside our messages: it stays on one line, drives no terminal, and is never long.

use std::path::Path;

/// Of a longer text, this many characters are kept at each end: the start names the fault, and the
/// end has the advice.
const KEPT: usize = 600;

/// `text` without its middle, if it is long.
pub(crate) fn shortened(text: &str) -> String {
    let head = text.char_indices().nth(KEPT).map(|(at, _)| at);
    let tail = text.char_indices().nth_back(KEPT - 1).map(|(at, _)| at);
    match head.zip(tail).filter(|(head, tail)| head + KEPT / 10 < *tail) {
        Some((head, tail)) => format!("{} ... {}", &text[..head], &text[tail..]),
        None => text.to_owned(),
    }
}

/// `text` shortened, with escapes for control characters, line separators and direction marks.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::new();
    for letter in shortened(text).chars() {
        match letter {
            '\0'..='\x1f' | '\x7f'..='\u{9f}' => line.extend(letter.escape_default()),
            '\u{61c}' | '\u{200e}' | '\u{200f}' => line.extend(letter.escape_unicode()),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                line.extend(letter.escape_unicode())
            }
            _ => line.push(letter),
        }
    }
    line
}

/// A path as [`one_line`], with `\xe9` for a byte that is not UTF-8.
pub(crate) fn shown(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    one_line(&text)
}
