//! A run's settings as TensorBoard's Text and HParams tabs read them.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::Value;

use super::arguments::flattened;

/// The tag under which the HParams plugin looks for a run's settings.
pub(super) const HPARAMS_TAG: &str = "_hparams_/session_start_info";

/// The fields that we use of `tensorboard/plugins/hparams/plugin_data.proto`.
#[derive(Message)]
struct HParamsPluginData {
    #[prost(message, optional, tag = "3")]
    session_start_info: Option<SessionStartInfo>,
}

#[derive(Message)]
struct SessionStartInfo {
    #[prost(btree_map = "string, message", tag = "1")]
    hparams: BTreeMap<String, ProtobufValue>,
}

/// `google.protobuf.Value`, of which one field is set.
#[derive(Clone, PartialEq, Message)]
struct ProtobufValue {
    #[prost(double, optional, tag = "2")]
    number: Option<f64>,
    #[prost(string, optional, tag = "3")]
    text: Option<String>,
    #[prost(bool, optional, tag = "4")]
    flag: Option<bool>,
}

/// The content of the HParams plugin's summary.
pub(super) fn hparams(config: &Value) -> Vec<u8> {
    let hparam = |(key, value): (String, &Value)| {
        let text = match value {
            Value::Number(_) | Value::Bool(_) => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        (key, ProtobufValue { number: value.as_f64(), text, flag: value.as_bool() })
    };
    let hparams = flattened(config).into_iter().map(hparam).collect();
    HParamsPluginData { session_start_info: Some(SessionStartInfo { hparams }) }.encode_to_vec()
}

/// A line for each setting. Markdown takes indented lines as code, so no value becomes markup.
pub(super) fn markdown(config: &Value) -> String {
    flattened(config).into_iter().map(|(key, value)| format!("    {key} = {value}\n")).collect()
}
