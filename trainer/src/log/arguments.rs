//! The config, key by key.

use serde_json::Value;

use crate::DETAILS;

/// Logs each value of `config` under its dotted key.
pub(crate) fn log_arguments(config: &Value) {
    for (key, value) in flattened(config) {
        tracing::info!(target: DETAILS, "{key} = {value}");
    }
}

/// Each value of `config` with its dotted key. A list is one value.
pub(super) fn flattened(config: &Value) -> Vec<(String, &Value)> {
    let Some(entries) = config.as_object().filter(|entries| !entries.is_empty()) else {
        return vec![(String::new(), config)];
    };
    let mut values = Vec::new();
    for (key, child) in entries {
        for (rest, value) in flattened(child) {
            let dot = if rest.is_empty() { "" } else { "." };
            values.push((format!("{}{dot}{rest}", key.escape_debug()), value));
        }
    }
    values
}
