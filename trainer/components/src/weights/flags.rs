//! Command-line words for a message to suggest.

use railkit_hub::text::printable;
use serde_json::Value;

/// The words that set `key` on a command line.
pub(super) fn override_of(key: &str, value: &Value) -> String {
    // Without quotes, YAML takes these and numbers for something else.
    let reserved = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];
    let is_plain_name = |text: &&str| {
        is_one_word(text)
            && text.starts_with(|c: char| c.is_alphabetic() || c == '/')
            && !reserved.contains(&&*text.to_lowercase())
    };
    let value =
        value.as_str().filter(is_plain_name).map_or_else(|| value.to_string(), String::from);
    format!("-u {}", quoted(&format!("{key}={value}")))
}

/// For a shell.
pub(super) fn quoted(word: &str) -> String {
    if is_one_word(word) {
        word.to_owned()
    } else {
        format!("'{}'", printable(word).replace('\'', r"'\''"))
    }
}

fn is_one_word(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "._-/=".contains(c))
}
