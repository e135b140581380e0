//! Where two descriptions of a run disagree.

use serde_json::Value;

/// More lines than this bury the message that they belong to.
const MAX_LINES: usize = 40;

/// One line `path: old -> new` for each value that differs.
pub(crate) fn differences(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", Some(old), Some(new), &mut lines);
    truncated(lines)
}

/// The first of `lines`, and a count of the rest.
pub(crate) fn truncated(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LINES {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("and {more} more"));
    }
    lines
}

/// Each of `lines` on an indented line of its own, to follow a colon.
pub(crate) fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}

fn compare(path: &str, old: Option<&Value>, new: Option<&Value>, lines: &mut Vec<String>) {
    match (old, new) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let dot = if path.is_empty() { "" } else { "." };
                let path = format!("{path}{dot}{}", key.escape_debug());
                compare(&path, old.get(key), new.get(key), lines);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&format!("{path}[{index}]"), Some(old), Some(new), lines);
            }
        }
        _ if old == new => {}
        _ => {
            let show = |value: Option<&Value>| value.map_or("(absent)".into(), Value::to_string);
            lines.push(format!("{path}: {} -> {}", show(old), show(new)));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_changed_added_and_removed_values() {
        let old = json!({"a": {"lr": 0.1, "same": 1}, "list": [1, 2], "gone": true});
        let new = json!({"list": [1, 3], "a": {"same": 1, "lr": 0.2}, "added": "x"});
        assert_eq!(
            differences(&old, &new),
            [
                "a.lr: 0.1 -> 0.2",
                "list[1]: 2 -> 3",
                "gone: true -> (absent)",
                "added: (absent) -> \"x\""
            ]
        );
    }
}
