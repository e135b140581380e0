//! The most detections that a model reports for one image.

use railkit_models::CenterNetPostprocessor;
use serde_json::Value;

const COMPONENT: &str = "CenterNetPostprocessor";
const SETTING: &str = "num_top_queries";
/// The most that `CenterNetPostprocessor` takes.
const MAX_DETECTIONS: usize = 10_000;

/// The change to a config that lets its model report more detections.
#[derive(Debug)]
#[non_exhaustive]
pub struct RaisedCap {
    /// The dotted keys that can hold the cap. The first is the one to set.
    pub keys: [String; 2],
    /// The new cap.
    pub value: usize,
}

/// How the model of `config` comes to report `wanted` detections an image. `None` if it does so
/// already, or has no cap that is known here.
pub fn raised_cap(config: &Value, wanted: usize) -> Option<RaisedCap> {
    let block = match &config["postprocessor"] {
        name if name == COMPONENT => COMPONENT,
        Value::String(name) if config[name]["type"] == COMPONENT => name,
        block if block["type"] == COMPONENT => "postprocessor",
        _ => return None,
    };
    let (blocks, usual) = ([block, COMPONENT], CenterNetPostprocessor::default().num_top_queries);
    let cap = blocks.iter().find_map(|block| config[block][SETTING].as_u64()?.try_into().ok());
    (wanted > usual.max(cap.unwrap_or(usual))).then(|| RaisedCap {
        keys: blocks.map(|block| format!("{block}.{SETTING}")),
        value: wanted.min(MAX_DETECTIONS),
    })
}
