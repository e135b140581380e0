//! Words for a terminal.

use indicatif::HumanCount;

/// File, class and tensor names are users' text, which must not drive the terminal.
pub fn printable(text: &str) -> String {
    let shown = |letter: char| {
        if letter.is_control() { letter.escape_default().to_string() } else { letter.into() }
    };
    text.chars().map(shown).collect()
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
