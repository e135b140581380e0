//! Words for a terminal.

use indicatif::HumanCount;
use railkit_hub::text::{is_control, without_credentials};
pub use railkit_hub::text::{printable, shown};
use railkit_vision::Category;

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

/// Joins `items`. A long list ends with a count of the rest.
pub(super) fn first_few(mut items: Vec<String>, separator: &str) -> String {
    const SHOWN: usize = 8;
    if items.len() > SHOWN + 1 {
        let rest = items.split_off(SHOWN).len();
        items.push(format!("and {rest} more"));
    }
    items.join(separator)
}

/// `"cat", "dog"`, for a message.
pub fn class_names<'a>(classes: impl IntoIterator<Item = &'a Category>) -> String {
    first_few(classes.into_iter().map(|class| format!("{:?}", class.name)).collect(), ", ")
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
