//! The config, key by key, in the log file.

use serde_json::Value;

use crate::DETAILS;

/// Logs each value of `config` under its dotted key.
pub(crate) fn log_arguments(path: &str, config: &Value) {
    match config {
        Value::Object(entries) if !entries.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, value) in entries {
                log_arguments(&format!("{path}{dot}{}", key.escape_debug()), value);
            }
        }
        value => tracing::info!(target: DETAILS, "{path} = {value}"),
    }
}
