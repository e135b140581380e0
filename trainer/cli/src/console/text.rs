//! Words for a terminal.

use std::path::Path;

use indicatif::HumanCount;

use crate::hub::without_credentials;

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

/// As [`printable`], for a message of any library, whose names may not have been escaped.
///
/// A message indents the lines that continue it, or numbers them if it quotes a file. Any other
/// line break is taken to lie within a name.
pub(super) fn printable_message(text: &str) -> String {
    let mut lines = text.split('\n');
    let mut message = printable(lines.next().unwrap_or_default());
    for line in lines {
        let is_numbered = line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |");
        message += if line.starts_with(' ') || is_numbered { "\n" } else { "\\n" };
        message += &printable(line);
    }
    message
}

/// JSON text with JSON's own escapes for the control characters that its writer lets through.
pub fn printable_json(json: &str) -> String {
    let escaped = |letter: char| match is_control(letter) && letter != '\n' {
        true => format!("\\u{:04x}", u32::from(letter)),
        false => letter.into(),
    };
    without_credentials(json).chars().map(escaped).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_overrides_are_escaped() {
        assert_eq!(shown("é\n\u{1b}[1m\u{202e}gpj"), r"é\n\u{1b}[1m\u{202e}gpj");
        assert_eq!(printable_json("[\n\"\u{9b}\u{202e}\"]"), "[\n\"\\u009b\\u202e\"]");
    }

    #[cfg(unix)]
    #[test]
    fn bytes_that_are_not_utf8_stay_apart() {
        use std::os::unix::ffi::OsStrExt;
        assert_eq!(shown(std::ffi::OsStr::from_bytes(b"a\xe9\xe8.png")), r"a\xe9\xe8.png");
    }

    #[test]
    fn only_the_lines_that_continue_a_message_are_kept() {
        let list = "2 files:\n  a\nb.png\n  c\n\nerror: d.png";
        assert_eq!(printable_message(list), "2 files:\n  a\\nb.png\n  c\\n\\nerror: d.png");
        let quoting = "unknown key\n  --> a.yml:12:1\n   |\n12 | x: 1\n   | ^";
        assert_eq!(printable_message(quoting), quoting);
    }
}
